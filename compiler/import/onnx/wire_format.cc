#include "compiler/import/onnx/wire_format.h"

#include <algorithm>
#include <array>
#include <climits>
#include <optional>

#include "absl/strings/str_cat.h"
#include "compiler/graph/limits.h"
#include "plan_format/support/status_macros.h"

namespace kiln::onnx {
namespace {

enum WireType : uint32_t { kVarint, kFixed64, kDelimited, kGroupStart, kGroupEnd, kFixed32 };

constexpr size_t kLongPayload = 1024;
// As in Protobuf.
constexpr int kDeepestMessage = 100;

enum class MessageKind : uint8_t { kModel, kFunction, kGraph, kNode, kAttribute, kSparse, kTensor };

struct Containment {
  MessageKind outer;
  int number;
  MessageKind inner;
};

// The ways from a model to its tensors.
constexpr auto kContainments = [] {
  using enum MessageKind;
  return std::to_array<Containment>({
      {kModel, ModelProto::kGraphFieldNumber, kGraph},
      {kModel, ModelProto::kFunctionsFieldNumber, kFunction},
      {kFunction, FunctionProto::kNodeFieldNumber, kNode},
      {kFunction, FunctionProto::kAttributeDefaultFieldNumber, kAttribute},
      {kGraph, GraphProto::kNodeFieldNumber, kNode},
      {kGraph, GraphProto::kInitializerFieldNumber, kTensor},
      {kGraph, GraphProto::kSparseInitializerFieldNumber, kSparse},
      {kNode, NodeProto::kAttributeFieldNumber, kAttribute},
      {kAttribute, AttributeProto::kTFieldNumber, kTensor},
      {kAttribute, AttributeProto::kGFieldNumber, kGraph},
      {kAttribute, AttributeProto::kSparseTensorFieldNumber, kSparse},
      {kSparse, SparseTensorProto::kValuesFieldNumber, kTensor},
      {kSparse, SparseTensorProto::kIndicesFieldNumber, kTensor},
  });
}();

absl::Status DamagedModel() {
  return absl::InvalidArgumentError("the ONNX model is truncated or damaged");
}

std::optional<uint64_t> TakeVarint(std::string_view& bytes) {
  uint64_t number = 0;
  for (int shift = 0; shift < 64 && !bytes.empty(); shift += 7) {
    const auto byte = static_cast<uint8_t>(bytes.front());
    bytes.remove_prefix(1);
    number |= uint64_t{byte & 0x7fU} << shift;
    if (byte < 0x80) return number;
  }
  return std::nullopt;
}

// The payload of a group runs through its end.
std::optional<WireField> TakeField(std::string_view& bytes, int depth) {
  const std::optional<uint64_t> tag = TakeVarint(bytes);
  if (!tag || *tag > UINT32_MAX || depth > kDeepestMessage) return std::nullopt;
  WireField field = {static_cast<uint32_t>(*tag >> 3), static_cast<uint32_t>(*tag & 7)};
  std::optional<uint64_t> size;
  std::string_view rest = bytes;
  if (field.wire_type == kVarint && TakeVarint(rest)) size = bytes.size() - rest.size();
  if (field.wire_type == kFixed64) size = 8;
  if (field.wire_type == kFixed32) size = 4;
  if (field.wire_type == kDelimited) size = TakeVarint(bytes);
  if (field.wire_type == kGroupEnd) size = 0;
  while (field.wire_type == kGroupStart && !size) {
    const std::optional<WireField> member = TakeField(rest, depth + 1);
    if (!member) break;
    if (member->wire_type == kGroupEnd) size = bytes.size() - rest.size();
  }
  if (!size || *size > bytes.size()) return std::nullopt;
  field.payload = bytes.substr(0, *size);
  bytes.remove_prefix(*size);
  return field;
}

int CountDataFields(std::string_view tensor, int depth) {
  int count = 0;
  while (const std::optional<WireField> field = TakeField(tensor, depth)) {
    if (field->number == TensorProto::kRawDataFieldNumber ||
        field->number == TensorProto::kFloatDataFieldNumber) {
      ++count;
    }
  }
  return count;
}

absl::StatusOr<WireMessage> EditMessage(std::string_view bytes, MessageKind kind, int depth,
                                        TensorFieldEditor edit) {
  const bool is_only_data = kind == MessageKind::kTensor && CountDataFields(bytes, depth) == 1;
  WireMessage message;
  while (!bytes.empty()) {
    const std::optional<WireField> field = TakeField(bytes, depth);
    if (!field) return DamagedModel();
    const auto* const way = std::ranges::find_if(kContainments, [&](const Containment& each) {
      return each.outer == kind && field->Is(each.number);
    });
    if (way != kContainments.end()) {
      KILN_ASSIGN_OR_RETURN(const WireMessage inner,
                            EditMessage(field->payload, way->inner, depth + 1, edit));
      message.Add(field->number, inner);
    } else if (kind == MessageKind::kTensor) {
      edit(*field, is_only_data, message);
    } else {
      message.Add(*field);
    }
  }
  return message;
}

}  // namespace

bool WireField::Is(int wanted) const { return wire_type == kDelimited && number == wanted; }

void WireMessage::AddNumber(uint64_t number) {
  std::array<char, 10> bytes{};
  size_t count = 0;
  for (; number >= 0x80; number >>= 7) bytes[count++] = static_cast<char>(number | 0x80);
  bytes[count++] = static_cast<char>(number);
  AddBytes({bytes.data(), count});
}

void WireMessage::AddBytes(std::string_view bytes) {
  if (pieces_.empty() || !pieces_.back().then_kept.empty()) pieces_.emplace_back();
  pieces_.back().copied.append(bytes);
  size_ += bytes.size();
}

void WireMessage::Add(const WireField& field) {
  AddNumber(field.number << 3 | field.wire_type);
  if (field.wire_type == kDelimited) AddNumber(field.payload.size());
  if (field.payload.size() < kLongPayload) return AddBytes(field.payload);
  pieces_.back().then_kept = field.payload;
  size_ += field.payload.size();
}

void WireMessage::Add(uint32_t number, const WireMessage& inner) {
  AddNumber(number << 3 | kDelimited);
  AddNumber(inner.size());
  for (const auto& [copied, then_kept] : inner.pieces_) {
    AddBytes(copied);
    pieces_.back().then_kept = then_kept;
    size_ += then_kept.size();
  }
}

absl::Status WireMessage::Write(const ByteSink& sink) const {
  for (const auto& [copied, then_kept] : pieces_) {
    KILN_RETURN_IF_ERROR(sink(copied));
    KILN_RETURN_IF_ERROR(sink(then_kept));
  }
  return absl::OkStatus();
}

absl::StatusOr<WireMessage> EditTensors(std::string_view model, TensorFieldEditor edit) {
  return EditMessage(model, MessageKind::kModel, 0, edit);
}

absl::StatusOr<ModelProto> Parse(const WireMessage& model) {
  if (model.size() > INT_MAX) {
    return absl::ResourceExhaustedError(absl::StrCat("the model without its raw data has ",
                                                     model.size(), " bytes, over the limit of ",
                                                     INT_MAX));
  }
  std::string bytes;
  bytes.reserve(model.size());
  KILN_RETURN_IF_ERROR(model.Write(AppendingTo(bytes)));
  ModelProto proto;
  if (!proto.ParseFromString(bytes) || !proto.has_graph()) return DamagedModel();
  return proto;
}

absl::StatusOr<ModelProto> ParseAroundWeights(std::string_view model) {
  KILN_RETURN_IF_ERROR(CheckModelBytes(model.size()));
  const auto refer_to_file = [&](const WireField& field, bool is_only_data, WireMessage& to) {
    // A file has no say in this field.
    if (field.number == TensorProto::kDataInFileFieldNumber) return;
    const bool is_floats = field.Is(TensorProto::kFloatDataFieldNumber);
    const bool is_data = is_floats || field.Is(TensorProto::kRawDataFieldNumber);
    if (!is_data || !is_only_data || field.payload.size() < kLongPayload) return to.Add(field);
    TensorProto::FileRange range;
    range.set_offset(field.payload.data() - model.data());
    range.set_size(field.payload.size());
    range.set_is_float_data(is_floats);
    to.Add({TensorProto::kDataInFileFieldNumber, kDelimited, range.SerializeAsString()});
  };
  KILN_ASSIGN_OR_RETURN(const WireMessage outline, EditTensors(model, refer_to_file));
  return Parse(outline);
}

}  // namespace kiln::onnx
