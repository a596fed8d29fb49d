#include "compiler/import/onnx/external_data.h"

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "compiler/graph/limits.h"
#include "plan_format/support/status_macros.h"

namespace kiln::onnx {
namespace {

std::optional<std::string> FindEntry(const TensorProto& tensor, const std::string& key) {
  for (const TensorProto::Entry& entry : tensor.external_data()) {
    if (entry.key() == key) return entry.value();
  }
  return std::nullopt;
}

// Finds the external tensors of a model.
class ExternalTensors {
 public:
  explicit ExternalTensors(ModelProto& model) {
    Visit(*model.mutable_graph());
    for (FunctionProto& function : *model.mutable_functions()) {
      for (NodeProto& node : *function.mutable_node()) Visit(node);
    }
  }

  const std::map<std::string, std::vector<TensorProto*>>& by_file() const { return by_file_; }

 private:
  void Visit(GraphProto& graph) {
    for (TensorProto& tensor : *graph.mutable_initializer()) Visit(tensor);
    for (SparseTensorProto& tensor : *graph.mutable_sparse_initializer()) Visit(tensor);
    for (NodeProto& node : *graph.mutable_node()) Visit(node);
  }

  void Visit(NodeProto& node) {
    for (AttributeProto& attribute : *node.mutable_attribute()) {
      if (attribute.has_t()) Visit(*attribute.mutable_t());
      if (attribute.has_sparse_tensor()) Visit(*attribute.mutable_sparse_tensor());
      if (attribute.has_g()) Visit(*attribute.mutable_g());
    }
  }

  void Visit(SparseTensorProto& tensor) {
    Visit(*tensor.mutable_values());
    Visit(*tensor.mutable_indices());
  }

  void Visit(TensorProto& tensor) {
    if (tensor.is_external())
      by_file_[FindEntry(tensor, "location").value_or("")].push_back(&tensor);
  }

  std::map<std::string, std::vector<TensorProto*>> by_file_;
};

absl::StatusOr<uint64_t> ReadNumber(const TensorProto& tensor, const std::string& key,
                                    uint64_t fallback) {
  const std::optional<std::string> text = FindEntry(tensor, key);
  if (!text) return fallback;
  if (uint64_t number = 0; absl::SimpleAtoi(*text, &number)) return number;
  return absl::InvalidArgumentError(absl::StrCat("the ", key, " '", *text, "' is not a number"));
}

absl::Status LoadTensor(TensorProto& tensor, const std::string& file) {
  KILN_ASSIGN_OR_RETURN(const uint64_t offset, ReadNumber(tensor, "offset", 0));
  KILN_ASSIGN_OR_RETURN(const uint64_t length, ReadNumber(tensor, "length", file.size() - offset));
  if (offset > file.size() || length > file.size() - offset) {
    return absl::InvalidArgumentError(
        absl::StrCat("the file has only ", file.size(), " bytes, too few for the tensor"));
  }
  tensor.set_raw_data(file.data() + offset, length);
  tensor.clear_external_data();
  tensor.clear_is_external();
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<bool> LoadExternalData(ModelProto& model, const SiblingReader& read) {
  const ExternalTensors external(model);
  uint64_t model_bytes = model.ByteSizeLong();
  for (const auto& [location, tensors] : external.by_file()) {
    const std::string context = absl::StrCat("external data '", location, "'");
    const absl::StatusOr<std::string> file = read(location);
    KILN_RETURN_IF_ERROR(Annotate(file.status(), context));
    for (TensorProto* tensor : tensors) {
      KILN_RETURN_IF_ERROR(Annotate(LoadTensor(*tensor, *file),
                                    absl::StrCat(context, " of tensor '", tensor->name(), "'")));
      model_bytes += tensor->raw_data().size();
      KILN_RETURN_IF_ERROR(CheckModelBytes(model_bytes));
    }
  }
  return !external.by_file().empty();
}

}  // namespace kiln::onnx
