#include "compiler/import/onnx/external_data.h"

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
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

struct ByteRange {
  uint64_t offset = 0;
  uint64_t length = 0;
};

absl::StatusOr<ByteRange> RangeOf(const TensorProto& tensor, uint64_t file_bytes) {
  KILN_ASSIGN_OR_RETURN(const uint64_t offset, ReadNumber(tensor, "offset", 0));
  KILN_ASSIGN_OR_RETURN(const uint64_t length, ReadNumber(tensor, "length", file_bytes - offset));
  if (offset > file_bytes || length > file_bytes - offset) {
    return absl::InvalidArgumentError(
        absl::StrCat("the file has only ", file_bytes, " bytes, too few for the tensor"));
  }
  return ByteRange{offset, length};
}

// One file is open at a time, since a model may have one for each of thousands of tensors.
absl::Status ForEachTensor(
    const ExternalTensors& external, const SiblingReader& open,
    absl::FunctionRef<absl::Status(TensorProto&, const SiblingFile&, ByteRange)> visit) {
  for (const auto& [location, tensors] : external.by_file()) {
    const std::string context = absl::StrCat("external data '", location, "'");
    const absl::StatusOr<SiblingFile> file = open(location);
    KILN_RETURN_IF_ERROR(Annotate(file.status(), context));
    for (TensorProto* tensor : tensors) {
      const absl::StatusOr<ByteRange> range = RangeOf(*tensor, file->size);
      KILN_RETURN_IF_ERROR(Annotate(range.ok() ? visit(*tensor, *file, *range) : range.status(),
                                    absl::StrCat(context, " of tensor '", tensor->name(), "'")));
    }
  }
  return absl::OkStatus();
}

absl::Status LoadTensor(TensorProto& tensor, const SiblingFile& file, ByteRange range) {
  KILN_ASSIGN_OR_RETURN(*tensor.mutable_raw_data(), file.read(range.offset, range.length));
  tensor.clear_external_data();
  tensor.clear_is_external();
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<bool> LoadExternalData(ModelProto& model, const SiblingReader& read) {
  const ExternalTensors external(model);
  uint64_t model_bytes = model.ByteSizeLong();
  KILN_RETURN_IF_ERROR(
      ForEachTensor(external, read, [&](TensorProto&, const SiblingFile&, ByteRange range) {
        return CheckModelBytes(model_bytes += range.length);
      }));
  KILN_RETURN_IF_ERROR(ForEachTensor(external, read, LoadTensor));
  return !external.by_file().empty();
}

}  // namespace kiln::onnx
