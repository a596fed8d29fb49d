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

}  // namespace

TensorValues::TensorValues(const Model& model, size_t file_bytes, GraphBuilder& builder)
    : model_(model),
      b_(builder),
      values_(model.tensors.size()),
      states_(model.tensors.size()),
      max_constant_bytes_(std::clamp(static_cast<int64_t>(file_bytes) * kMaxConstantGrowth,
                                     kFreeConstantBytes, kMaxFoldedBytes)) {}

NodeId TensorValues::Get(TensorId id) {
  std::optional<NodeId>& value = values_[id];
  if (!value) value = MakeSource(id);
  return *value;
}

NodeId TensorValues::GetStored(TensorId id) {
  const TensorInfo& tensor = model_.tensors[id];
  const NodeId value = Get(id);
  if (!tensor.quantization) return value;
  return Quantize(b_, value, ToNodes(b_, *tensor.quantization), RangeOf(StoredType(tensor)));
}

void TensorValues::Set(TensorId id, NodeId value) {
  const TensorInfo& tensor = model_.tensors[id];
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
  if (const absl::Status rank = CheckShape(b_.shape(value), kMaxModelRank); !rank.ok()) {
    FailAt(b_, tensor, rank);
  }
  values_[id] = value;
}

void TensorValues::SetComputed(TensorId id, NodeId value) {
  const TensorInfo& tensor = model_.tensors[id];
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
  if (const absl::Status shape = CheckShape(tensor.shape, kMaxModelRank); !shape.ok()) {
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
  return MakeConstant(tensor);
}

NodeId TensorValues::MakeConstant(const TensorInfo& tensor) {
  constant_bytes_ += ElementCount(tensor.shape) * static_cast<int64_t>(sizeof(float));
  if (constant_bytes_ > max_constant_bytes_ || !b_.ok()) {
    return FailAt(
        b_, tensor,
        absl::ResourceExhaustedError(absl::StrCat("the constants unpack to more than the limit of ",
                                                  max_constant_bytes_, " bytes")));
  }
  absl::StatusOr<Tensor> value = DecodeConstant(tensor);
  return value.ok() ? b_.Constant(*std::move(value)) : FailAt(b_, tensor, value.status());
}

ValueType TensorValues::HeldType(TensorId id) const {
  const TensorInfo& tensor = model_.tensors[id];
  return tensor.quantization ? ValueType::kFloat : ValueTypeOf(StoredType(tensor));
}

}  // namespace kiln::tflite
