#include "compiler/import/tflite/model.h"

#include <algorithm>
#include <cstring>
#include <set>
#include <utility>

#include "absl/strings/str_cat.h"
#include "compiler/graph/limits.h"
#include "plan_format/support/status_macros.h"

namespace kiln::tflite {
namespace {

constexpr uint32_t kSchemaVersion = 3;
constexpr size_t kLongestPrintedName = 200;
// A node has a table for itself, its options, and its tensor's type, buffer and quantisation.
constexpr int64_t kMaxTables = 5 * kMaxNodes;
// What a tensor or operator counts as against the file's size: the least bytes that it takes.
constexpr int64_t kTableEntries = 8;

template <typename... Parts>
absl::Status Damaged(const Parts&... parts) {
  return absl::InvalidArgumentError(absl::StrCat("the .tflite file is damaged: ", parts...));
}

template <typename T>
uint32_t Length(const flatbuffers::Vector<T>* list) {
  return list == nullptr ? 0 : list->size();
}

std::string OperatorName(const fb::OperatorCode& entry) {
  const auto code = std::max(entry.code(), static_cast<fb::Builtin>(entry.short_code()));
  if (code == fb::Builtin::CUSTOM) return "custom:" + Printable(Bytes(entry.custom_name()));
  const std::string name = fb::EnumNameBuiltin(code);
  return name.empty() ? absl::StrCat("builtin ", static_cast<int>(code)) : name;
}

std::vector<int> Callees(const fb::Operator& op) {
  if (const auto* loop = op.options_as_WhileOptions())
    return {loop->condition_subgraph(), loop->body_subgraph()};
  if (const auto* fork = op.options_as_IfOptions())
    return {fork->then_subgraph(), fork->else_subgraph()};
  if (const auto* once = op.options_as_CallOnceOptions()) return {once->subgraph()};
  if (const auto* composite = op.more_options_as_CompositeOptions()) return {composite->subgraph()};
  return {};
}

// Early dynamic-range models label signed weights UINT8, and TFLite reads them as INT8.
void RelabelSignedWeights(const OperatorInfo& op, std::vector<TensorInfo>& tensors) {
  constexpr std::string_view kHybrid[] = {"BIDIRECTIONAL_SEQUENCE_LSTM",
                                          "BIDIRECTIONAL_SEQUENCE_RNN",
                                          "CONV_2D",
                                          "EMBEDDING_LOOKUP",
                                          "FULLY_CONNECTED",
                                          "LSTM",
                                          "RNN",
                                          "SVDF",
                                          "UNIDIRECTIONAL_SEQUENCE_LSTM",
                                          "UNIDIRECTIONAL_SEQUENCE_RNN"};
  if (std::ranges::count(kHybrid, op.name) == 0 || op.outputs.empty() ||
      tensors[op.outputs[0]].type != fb::TensorType::FLOAT32) {
    return;
  }
  for (const TensorId id : op.inputs) {
    if (id == kOmitted) continue;
    TensorInfo& tensor = tensors[id];
    if (tensor.type == fb::TensorType::UINT8 && tensor.quantization && !tensor.data.empty()) {
      tensor.type = fb::TensorType::INT8;
      std::ranges::fill(tensor.quantization->zero_points, 0);
    }
  }
}

class Reader {
 public:
  explicit Reader(std::string_view file)
      : file_(file), root_(*fb::GetModel(file.data())), entries_left_(std::ssize(file)) {}

  absl::StatusOr<Model> Read() && {
    if (root_.version() != kSchemaVersion) {
      return absl::InvalidArgumentError(absl::StrCat("the .tflite file has schema version ",
                                                     root_.version(), ", not ", kSchemaVersion));
    }
    if (Length(root_.subgraphs()) == 0) return Damaged("it has no graph");
    for (const fb::Subgraph* table : *root_.subgraphs()) KILN_RETURN_IF_ERROR(ReadSubgraph(*table));
    KILN_RETURN_IF_ERROR(ReadSignatures());
    return std::move(model_);
  }

 private:
  // No name leads to a signature that has none, repeats one or lacks its subgraph, so those are
  // passed over.
  absl::Status ReadSignatures() {
    model_.entry_points.resize(1);
    std::set<std::string_view> names = {""};
    for (uint32_t i = 0; i < Length(root_.signatures()); ++i) {
      const fb::Signature& table = *root_.signatures()->Get(i);
      KILN_RETURN_IF_ERROR(CountEntries(int64_t{Length(table.key())} + Length(table.inputs()) +
                                        Length(table.outputs())));
      const std::string_view name = Bytes(table.key());
      if (table.subgraph() >= model_.subgraphs.size() || !names.insert(name).second) continue;
      const bool is_first = table.subgraph() == 0 && model_.entry_points[0].name.empty();
      (is_first ? model_.entry_points[0] : model_.entry_points.emplace_back()) = {
          name, static_cast<int>(table.subgraph()), &table};
    }
    return absl::OkStatus();
  }

  absl::Status ReadSubgraph(const fb::Subgraph& table) {
    KILN_RETURN_IF_ERROR(CountEntries(
        kTableEntries * (int64_t{Length(table.tensors())} + Length(table.operators()))));
    first_tensor_ = static_cast<TensorId>(model_.tensors.size());
    for (uint32_t i = 0; i < Length(table.tensors()); ++i) {
      KILN_RETURN_IF_ERROR(ReadTensor(*table.tensors()->Get(i)));
    }
    Subgraph& graph = model_.subgraphs.emplace_back();
    graph.tensors_end = static_cast<TensorId>(model_.tensors.size());
    for (uint32_t i = 0; i < Length(table.operators()); ++i) {
      KILN_ASSIGN_OR_RETURN(graph.operators.emplace_back(),
                            ReadOperator(*table.operators()->Get(i)));
    }
    KILN_ASSIGN_OR_RETURN(graph.inputs, ReadIds(table.inputs(), 0));
    KILN_ASSIGN_OR_RETURN(graph.outputs, ReadIds(table.outputs(), 0));
    return absl::OkStatus();
  }

  // Tables can share one list, so that a small file describes an enormous model.
  absl::Status CountEntries(int64_t count) {
    entries_left_ -= count;
    if (entries_left_ >= 0) return absl::OkStatus();
    return Damaged("its lists have more entries than it has bytes");
  }

  absl::StatusOr<std::string_view> Locate(const flatbuffers::Vector<uint8_t>* inside,
                                          uint64_t offset, uint64_t size) const {
    if (offset <= 1) return Bytes(inside);
    if (offset > file_.size() || size > file_.size() - offset) {
      return Damaged("data lies past its end");
    }
    return file_.substr(offset, size);
  }

  absl::StatusOr<std::vector<TensorId>> ReadIds(const flatbuffers::Vector<int32_t>* list,
                                                TensorId least) {
    KILN_RETURN_IF_ERROR(CountEntries(Length(list)));
    std::vector<TensorId> ids;
    const int64_t count = std::ssize(model_.tensors) - first_tensor_;
    for (const int64_t id : ToInts(list)) {
      if (id < least || id >= count) return Damaged("it refers to tensor ", id, " of ", count);
      ids.push_back(id == kOmitted ? kOmitted : first_tensor_ + static_cast<TensorId>(id));
    }
    return ids;
  }

  absl::Status ReadScale(const fb::Quantization& table, TensorInfo& tensor) {
    const std::optional<DataType> type = DataTypeOf(tensor.type);
    const uint32_t count = Length(table.scales());
    if (!type || ValueTypeOf(*type) != ValueType::kInt || count == 0) return absl::OkStatus();
    KILN_RETURN_IF_ERROR(CountEntries(count));
    AffineScale scale = {{table.scales()->begin(), table.scales()->end()}, Ints(count)};
    if (std::ranges::count(scale.scales, 0.0F) == count) return absl::OkStatus();

    // The list need not be aligned, and a single zero point serves every channel.
    const std::string_view zero_points = Bytes(table.zero_points());
    const uint32_t given = Length(table.zero_points());
    if (given > 1 && given != count) {
      return Damaged("tensor '", Printable(tensor.name), "' has ", count, " scales and ", given,
                     " zero points");
    }
    for (size_t i = 0; given > 0 && i < count; ++i) {
      std::memcpy(&scale.zero_points[i], &zero_points[i % given * sizeof(int64_t)],
                  sizeof(int64_t));
    }
    if (count > 1) {
      // Converters have given a bias the axis of its weights.
      scale.axis = tensor.shape.size() == 1 ? 0 : table.axis();
      if (scale.axis < 0 || scale.axis >= std::ssize(tensor.shape) ||
          tensor.shape[scale.axis] != count) {
        return Damaged("tensor '", Printable(tensor.name), "' has ", count, " scales for axis ",
                       scale.axis, " of ", ToString(tensor.shape));
      }
    }
    tensor.quantization = std::move(scale);
    return absl::OkStatus();
  }

  absl::Status ReadTensor(const fb::Tensor& table) {
    KILN_RETURN_IF_ERROR(CountEntries(Length(table.shape())));
    TensorInfo& tensor = model_.tensors.emplace_back(TensorInfo{.name = Bytes(table.name()),
                                                                .type = table.type(),
                                                                .shape = ToInts(table.shape()),
                                                                .table = &table});
    if (table.buffer() != 0) {
      if (table.buffer() >= Length(root_.buffers())) {
        return Damaged("it refers to buffer ", table.buffer(), " of ", Length(root_.buffers()));
      }
      const fb::Buffer& buffer = *root_.buffers()->Get(table.buffer());
      KILN_ASSIGN_OR_RETURN(tensor.data, Locate(buffer.data(), buffer.offset(), buffer.size()));
    }
    if (table.quantization() == nullptr) return absl::OkStatus();
    return ReadScale(*table.quantization(), tensor);
  }

  absl::StatusOr<OperatorInfo> ReadOperator(const fb::Operator& table) {
    if (table.code_index() >= Length(root_.codes())) {
      return Damaged("it refers to operator code ", table.code_index(), " of ",
                     Length(root_.codes()));
    }
    const fb::OperatorCode& code = *root_.codes()->Get(table.code_index());
    OperatorInfo op = {.name = OperatorName(code),
                       .version = code.version(),
                       .callees = Callees(table),
                       .table = &table};
    for (const int callee : op.callees) {
      if (callee < 0 || callee >= int64_t{Length(root_.subgraphs())}) {
        return Damaged("it refers to subgraph ", callee, " of ", Length(root_.subgraphs()));
      }
    }
    KILN_ASSIGN_OR_RETURN(op.inputs, ReadIds(table.inputs(), kOmitted));
    KILN_ASSIGN_OR_RETURN(op.outputs, ReadIds(table.outputs(), 0));
    KILN_ASSIGN_OR_RETURN(
        op.custom_options,
        Locate(table.custom_options(), table.custom_options_offset(), table.custom_options_size()));
    RelabelSignedWeights(op, model_.tensors);
    return op;
  }

  std::string_view file_;
  const fb::Model& root_;
  int64_t entries_left_;
  Model model_;
  // Of the subgraph that is being read.
  TensorId first_tensor_ = 0;
};

}  // namespace

absl::StatusOr<Model> ReadModel(std::string_view file) {
  KILN_RETURN_IF_ERROR(CheckModelBytes(file.size()));
  constexpr int kMaxDepth = 16;
  // A larger file has its data after the FlatBuffer.
  const size_t size = std::min<size_t>(file.size(), FLATBUFFERS_MAX_BUFFER_SIZE - 1);
  flatbuffers::Verifier verifier(reinterpret_cast<const uint8_t*>(file.data()), size, kMaxDepth,
                                 kMaxTables);
  if (!fb::VerifyModelBuffer(verifier)) {
    return absl::InvalidArgumentError("the .tflite file is truncated or damaged");
  }
  return Reader(file).Read();
}

std::string NodeLabel(const Model& model, Position position) {
  const OperatorInfo& op = model.subgraphs[position.subgraph].operators[position.index];
  std::string label = std::to_string(position.index);
  if (!op.outputs.empty() && !model.tensors[op.outputs[0]].name.empty()) {
    absl::StrAppend(&label, " (", Printable(model.tensors[op.outputs[0]].name), ")");
  }
  if (position.subgraph > 0) absl::StrAppend(&label, " of subgraph ", position.subgraph);
  return label;
}

std::optional<DataType> DataTypeOf(fb::TensorType type) {
  switch (type) {
    case fb::TensorType::FLOAT32:
    case fb::TensorType::BFLOAT16:
      return DataType::kFloat32;
    case fb::TensorType::FLOAT16:
      return DataType::kFloat16;
    case fb::TensorType::FLOAT64:
      return DataType::kFloat64;
    case fb::TensorType::INT2:
    case fb::TensorType::INT4:
    case fb::TensorType::INT8:
      return DataType::kInt8;
    case fb::TensorType::UINT4:
    case fb::TensorType::UINT8:
      return DataType::kUint8;
    case fb::TensorType::INT16:
      return DataType::kInt16;
    case fb::TensorType::UINT16:
      return DataType::kUint16;
    case fb::TensorType::INT32:
    case fb::TensorType::RESOURCE:
      return DataType::kInt32;
    case fb::TensorType::UINT32:
      return DataType::kUint32;
    case fb::TensorType::INT64:
      return DataType::kInt64;
    case fb::TensorType::UINT64:
      return DataType::kUint64;
    case fb::TensorType::BOOL:
      return DataType::kBool;
    default:
      return std::nullopt;
  }
}

std::string Name(fb::TensorType type) {
  const std::string name = fb::EnumNameTensorType(type);
  return name.empty() ? absl::StrCat("type ", static_cast<int>(type)) : name;
}

std::string Printable(std::string_view name) {
  std::string text(name.substr(0, kLongestPrintedName));
  std::ranges::replace_if(
      text, [](char c) { return c < ' ' || c > '~'; }, '?');
  return name.size() > kLongestPrintedName ? text + "..." : text;
}

}  // namespace kiln::tflite
