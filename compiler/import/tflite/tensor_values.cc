#include "compiler/import/tflite/tensor_values.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "compiler/graph/limits.h"
#include "compiler/import/tflite/constants.h"
#include "compiler/lowering/math.h"
#include "compiler/lowering/quantization.h"

namespace kiln::tflite {
namespace {

// Constants grow by being sparse, packed or shared. This is far beyond what any real model does.
constexpr int64_t kMaxConstantGrowth = 256;
constexpr int64_t kFreeConstantBytes = int64_t{1} << 26;

int64_t MaxConstantBytes(int64_t file_bytes) {
  return std::clamp(file_bytes * kMaxConstantGrowth, kFreeConstantBytes, kMaxFoldedBytes) +
         file_bytes;
}

NodeId FailAt(GraphBuilder& b, const TensorInfo& tensor, const absl::Status& status) {
  return b.Fail(absl::StrCat("tensor '", Printable(tensor.name), "': ", status.message()),
                status.code());
}

DataType StoredType(const TensorInfo& tensor) {
  return DataTypeOf(tensor.type).value_or(DataType::kFloat32);
}

Quantization ToNodes(GraphBuilder& b, const AffineScale& scale) {
  const Shape shape = {std::ssize(scale.scales)};
  return {b.Floats(scale.scales, shape), b.Integers(scale.zero_points, shape), scale.axis};
}

// Of the codes of a tensor that has a ByteScale.
Quantization CodeQuantization(GraphBuilder& b, const TensorInfo& tensor) {
  const ByteScale bytes = ByteScaleOf(tensor).value_or(ByteScale());
  return {b.Scalar(bytes.scale), b.Scalar(bytes.zero, ValueType::kInt)};
}

NodeId NearestCodes(GraphBuilder& b, NodeId real, const TensorInfo& tensor) {
  return Quantize(b, real, CodeQuantization(b, tensor), {0, kLargestCode}, Ties::kAwayFromZero);
}

}  // namespace

std::optional<ByteScale> ByteScaleOf(const TensorInfo& tensor) {
  const bool is_signed = tensor.type == fb::TensorType::INT8;
  if (!tensor.quantization || (!is_signed && tensor.type != fb::TensorType::UINT8)) {
    return std::nullopt;
  }
  const auto& [scales, zero_points, axis] = *tensor.quantization;
  const int offset = is_signed ? kInt8CodeOffset : 0;
  // Products and quotients of such scales are normal floats.
  if (scales.size() != 1 || !(scales[0] >= 0x1p-40F && scales[0] <= 0x1p40F) ||
      zero_points[0] < -offset || zero_points[0] > kLargestCode - offset) {
    return std::nullopt;
  }
  return ByteScale{scales[0], static_cast<int>(zero_points[0]) + offset, offset};
}

TensorValues::TensorValues(const Model& model, GraphBuilder& builder)
    : model_(model),
      b_(builder),
      values_(model.tensors.size()),
      states_(model.tensors.size()),
      max_constant_bytes_(MaxConstantBytes(std::ssize(builder.file()))) {}

NodeId TensorValues::Get(TensorId id) {
  std::optional<NodeId>& value = values_[id];
  if (value) return *value;
  const NodeId source = MakeSource(id);
  // An error may yet be forgotten, and its placeholder must be too.
  if (b_.ok()) value = source;
  return source;
}

NodeId TensorValues::GetStored(TensorId id) {
  const TensorInfo& tensor = model_.tensors[id];
  const NodeId value = Get(id);
  if (!tensor.quantization) return value;
  if (stored_.contains(id)) return stored_[id];
  // Weights stay packed only through a quantisation.
  if (const auto bytes = ByteScaleOf(tensor); bytes && !b_.IsConstant(value)) {
    return bytes->offset == 0 ? GetCodes(id) : Sub(b_, GetCodes(id), bytes->offset);
  }
  return Quantize(b_, value, ToNodes(b_, *tensor.quantization), RangeOf(StoredType(tensor)));
}

NodeId TensorValues::GetCodes(TensorId id) {
  const NodeId real = Get(id);
  return codes_.contains(id) ? codes_[id] : NearestCodes(b_, real, model_.tensors[id]);
}

void TensorValues::SetCodes(TensorId id, NodeId codes) {
  Set(id, Dequantize(b_, codes, CodeQuantization(b_, model_.tensors[id])));
  codes_[id] = codes;
}

void TensorValues::Set(TensorId id, NodeId value) {
  const TensorInfo& tensor = model_.tensors[id];
  if (const auto bytes = ByteScaleOf(tensor);
      bytes && b_.type(value) == ValueType::kInt && !b_.IsConstant(value)) {
    return SetCodes(id, bytes->offset == 0 ? value : Add(b_, value, bytes->offset));
  }
  stored_.erase(id);
  codes_.erase(id);
  if (tensor.quantization && IsInteger(b_.type(value))) {
    value = Dequantize(b_, value, ToNodes(b_, *tensor.quantization));
  } else if (HeldType(id) == ValueType::kLong && b_.type(value) == ValueType::kInt) {
    // Shapes and positions are made as ints.
    value = Cast(b_, value, ValueType::kLong);
  }
  if (b_.type(value) != HeldType(id)) {
    FailAt(b_, tensor,
           absl::InvalidArgumentError(absl::StrCat("it is declared ", Name(tensor.type),
                                                   ", but its values are ", Name(b_.type(value)))));
  }
  if (const absl::Status rank = CheckShape(b_.shape(value), kMaxModelRank, kMaxWeights);
      !rank.ok()) {
    FailAt(b_, tensor, rank);
  }
  values_[id] = value;
}

void TensorValues::SetComputed(TensorId id, NodeId value) {
  const TensorInfo& tensor = model_.tensors[id];
  if (ByteScaleOf(tensor) && b_.type(value) == ValueType::kFloat) {
    return SetCodes(id, NearestCodes(b_, value, tensor));
  }
  if (tensor.quantization && b_.type(value) == ValueType::kFloat) {
    value = FakeQuantize(b_, value, ToNodes(b_, *tensor.quantization), RangeOf(StoredType(tensor)),
                         Ties::kAwayFromZero);
  } else if (b_.type(value) == ValueTypeOf(StoredType(tensor))) {
    value = Cast(b_, value, StoredType(tensor));
  }
  Set(id, value);
}

void TensorValues::UpdateVariable(TensorId id, NodeId value) {
  const std::optional<NodeId> state = states_[id];
  if (!state) return;
  SetComputed(id, b_.Reshape(value, b_.shape(*state)));
  b_.UpdateState(*state, Get(id));
}

NodeId TensorValues::MakeSource(TensorId id) {
  const TensorInfo& tensor = model_.tensors[id];
  const int64_t most = IsStoredPacked(tensor) ? kMaxWeights : kMaxElements;
  if (const absl::Status shape = CheckShape(tensor.shape, kMaxModelRank, most); !shape.ok()) {
    return FailAt(b_, tensor, shape);
  }
  if (tensor.table->is_variable()) {
    const std::string name = model_.shares_state() ? absl::StrCat("tensor ", id) : "";
    return states_[id].emplace(b_.State(HeldType(id), tensor.shape, name));
  }
  if (tensor.table->external_buffer() != 0) {
    return FailAt(b_, tensor, absl::UnimplementedError("data in another file is not supported"));
  }
  if (tensor.data.empty() && ElementCount(tensor.shape) > 0 &&
      tensor.table->sparsity() == nullptr) {
    return FailAt(b_, tensor,
                  absl::InvalidArgumentError(
                      "it is read, but has no data and no earlier operator writes it"));
  }
  return MakeConstant(id);
}

NodeId TensorValues::MakeConstant(TensorId id) {
  const TensorInfo& tensor = model_.tensors[id];
  constant_bytes_ += HeldBytes(tensor);
  if (constant_bytes_ > max_constant_bytes_ || !b_.ok()) {
    return FailAt(
        b_, tensor,
        absl::ResourceExhaustedError(absl::StrCat("the constants unpack to more than the limit of ",
                                                  max_constant_bytes_, " bytes")));
  }
  const absl::StatusOr<NodeId> stored = AddStoredConstant(b_, tensor);
  if (!stored.ok()) return FailAt(b_, tensor, stored.status());
  if (const auto* blocks = BlocksOf(tensor)) return DequantizeBlocks(id, *stored, *blocks);
  if (!tensor.quantization) return *stored;
  stored_[id] = *stored;
  return Dequantize(b_, *stored, ToNodes(b_, *tensor.quantization));
}

std::optional<TensorId> TensorValues::FindParameters(TensorId user, int64_t number) const {
  const auto subgraph =
      std::ranges::upper_bound(model_.subgraphs, user, {}, &Subgraph::tensors_end);
  const TensorId first = subgraph == model_.subgraphs.begin() ? 0 : subgraph[-1].tensors_end;
  if (number < 0 || first + number >= subgraph->tensors_end) return std::nullopt;
  const auto id = static_cast<TensorId>(first + number);
  const TensorInfo& tensor = model_.tensors[id];
  if (tensor.data.empty() || !DataTypeOf(tensor.type) || BlocksOf(tensor) != nullptr) {
    return std::nullopt;
  }
  return id;
}

NodeId TensorValues::DequantizeBlocks(TensorId id, NodeId codes, const fb::BlockScheme& scheme) {
  const TensorInfo& tensor = model_.tensors[id];
  const auto damaged = [&](const auto&... parts) {
    return FailAt(b_, tensor, absl::InvalidArgumentError(absl::StrCat(parts...)));
  };
  Ints block = ToInts(scheme.block_shape());
  if (block.empty() && !tensor.shape.empty()) {
    block.assign(tensor.shape.size(), 1);
    block.back() = scheme.block_size();
  }
  if (block.size() != tensor.shape.size() || block.empty() || std::ranges::min(block) < 1) {
    return damaged("blocks of ", ToString(block), " do not suit ", ToString(tensor.shape));
  }
  const Shape grid = BlockGrid(tensor.shape, block);
  const auto read = [&](int64_t number) -> std::optional<NodeId> {
    const std::optional<TensorId> found = FindParameters(id, number);
    if (!found) return std::nullopt;
    const NodeId values = Get(*found);
    if (ElementCount(b_.shape(values)) != ElementCount(grid)) return std::nullopt;
    return b_.Reshape(values, grid);
  };
  const std::optional<NodeId> scales = read(scheme.scales());
  std::optional<NodeId> zero_points = read(scheme.zero_points());
  // A file that leaves the zero points out names tensor 0 by default.
  if (scheme.zero_points() < 0 ||
      (scheme.zero_points() == 0 && (!zero_points || !IsInteger(b_.type(*zero_points))))) {
    zero_points = b_.Scalar(0);
  }
  if (!scales || !zero_points) {
    return damaged("its ", scales ? "zero points" : "scales",
                   " must be a constant with one for each of ", ToString(grid), " blocks");
  }
  return b_.Dequantize(codes, *scales, *zero_points, std::move(block));
}

ValueType TensorValues::HeldType(TensorId id) const {
  const TensorInfo& tensor = model_.tensors[id];
  if (tensor.quantization || BlocksOf(tensor) != nullptr) return ValueType::kFloat;
  return ValueTypeOf(StoredType(tensor));
}

}  // namespace kiln::tflite
