#include "compiler/import/onnx/external_data.h"

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "compiler/graph/limits.h"
#include "compiler/import/onnx/wire_format.h"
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

absl::StatusOr<std::string_view> DataOf(const TensorProto& tensor, std::string_view file) {
  KILN_ASSIGN_OR_RETURN(const uint64_t offset, ReadNumber(tensor, "offset", 0));
  KILN_ASSIGN_OR_RETURN(const uint64_t length, ReadNumber(tensor, "length", file.size() - offset));
  if (offset > file.size() || length > file.size() - offset) {
    return absl::InvalidArgumentError(
        absl::StrCat("the file has only ", file.size(), " bytes, too few for the tensor"));
  }
  return file.substr(offset, length);
}

// The digest of the result is a stored key, so its bytes must stay those that Protobuf writes.
// While Protobuf has the model, each raw_data holds only a number that stands for it.
class Inliner {
 public:
  explicit Inliner(SharedBytes model) : files_({std::move(model)}) {}

  absl::Status Run(const SiblingReader& read) {
    const auto hide = [&](std::string_view data) { return NumberFor(data); };
    KILN_ASSIGN_OR_RETURN(const WireMessage hidden, ReplaceRawData(files_[0].view(), hide));
    KILN_ASSIGN_OR_RETURN(ModelProto model, Parse(hidden));
    const ExternalTensors external(model);
    for (const auto& [location, tensors] : external.by_file()) {
      KILN_RETURN_IF_ERROR(MoveInside(location, tensors, read));
    }
    outline_ = model.SerializeAsString();
    const auto restore = [&](std::string_view number) {
      return data_[std::stoul(std::string(number))];
    };
    KILN_ASSIGN_OR_RETURN(whole_, ReplaceRawData(outline_, restore));
    return CheckModelBytes(whole_.size());
  }

  const WireMessage& whole() const { return whole_; }

 private:
  static absl::StatusOr<WireMessage> ReplaceRawData(
      std::string_view model, absl::FunctionRef<std::string_view(std::string_view)> replace) {
    return EditTensors(model, [&](WireField field, bool /*is_only_data*/, WireMessage& to) {
      if (field.Is(TensorProto::kRawDataFieldNumber)) field.payload = replace(field.payload);
      to.Add(field);
    });
  }

  // Valid until the next call.
  std::string_view NumberFor(std::string_view data) {
    data_.push_back(data);
    return number_ = std::to_string(data_.size() - 1);
  }

  absl::Status MoveInside(const std::string& location, const std::vector<TensorProto*>& tensors,
                          const SiblingReader& read) {
    const std::string context = absl::StrCat("external data '", location, "'");
    const absl::StatusOr<SharedBytes> file = read(location);
    KILN_RETURN_IF_ERROR(Annotate(file.status(), context));
    files_.push_back(*file);
    for (TensorProto* tensor : tensors) {
      const absl::StatusOr<std::string_view> data = DataOf(*tensor, file->view());
      KILN_RETURN_IF_ERROR(
          Annotate(data.status(), absl::StrCat(context, " of tensor '", tensor->name(), "'")));
      tensor->set_raw_data(std::string(NumberFor(*data)));
      tensor->clear_external_data();
      tensor->clear_is_external();
    }
    return absl::OkStatus();
  }

  std::vector<SharedBytes> files_;
  std::vector<std::string_view> data_;
  std::string number_;
  std::string outline_;
  WireMessage whole_;
};

}  // namespace

absl::StatusOr<std::optional<ByteSource>> InlineExternalData(const SharedBytes& model,
                                                             const SiblingReader& read) {
  KILN_ASSIGN_OR_RETURN(ModelProto outline, ParseAroundWeights(model.view()));
  if (ExternalTensors(outline).by_file().empty()) return std::nullopt;
  const auto inliner = std::make_shared<Inliner>(model);
  KILN_RETURN_IF_ERROR(inliner->Run(read));
  return [inliner](const ByteSink& sink) { return inliner->whole().Write(sink); };
}

}  // namespace kiln::onnx
