#include "compiler/import/onnx/value.h"

#include <utility>

#include "compiler/import/onnx/tensors.h"
#include "plan_format/support/status_macros.h"

namespace kiln::onnx {

Value SequenceValue(std::vector<NodeId> elements, DataType type) {
  return {.type = type,
          .kind = Value::Kind::kSequence,
          .elements = std::make_shared<const std::vector<NodeId>>(std::move(elements))};
}

Value RequireTensor(GraphBuilder& b, const std::optional<Value>& value, const std::string& what) {
  if (!value) return {b.Fail(what + " is missing")};
  return value->is_tensor() ? *value : Value{b.Fail(what + " must be a tensor")};
}

absl::StatusOr<Value> ConstantValue(GraphBuilder& b, absl::StatusOr<Tensor> tensor) {
  KILN_RETURN_IF_ERROR(tensor.status());
  const DataType type = tensor->type;
  return Value{b.Constant(*std::move(tensor)), type};
}

absl::StatusOr<Value> ConstantValue(GraphBuilder& b, const TensorProto& proto) {
  const std::optional<Encoding> encoding = WeightEncoding(proto.data_type());
  if (!encoding) return ConstantValue(b, DecodeTensor(proto, b.file()));
  KILN_ASSIGN_OR_RETURN(PackedTensor tensor, DecodeWeights(proto, *encoding, b.file()));
  const DataType integers = LeastOf(*encoding) < 0 ? DataType::kInt8 : DataType::kUint8;
  const DataType nearest = IsInteger(*encoding) ? integers : DataType::kFloat32;
  return Value{.node = b.Constant(std::move(tensor)),
               .type = DecodeDataType(proto.data_type()).value_or(nearest),
               .narrow_type = NarrowEncoding(proto.data_type())};
}

Value ValueOrFail(GraphBuilder& b, const absl::StatusOr<Value>& value) {
  return value.ok() ? *value : Value{b.Fail(value.status())};
}

NodeId Refuse(GraphBuilder& b, const std::string& what) {
  return b.Fail(what + " is not supported", absl::StatusCode::kUnimplemented);
}

}  // namespace kiln::onnx
