#include "compiler/import/onnx/ports.h"

#include <algorithm>

#include "compiler/lowering/movement.h"

namespace kiln::onnx {
namespace {

const TypeProto& HeldType(const ValueInfoProto& port) {
  return port.type().has_optional_type() ? port.type().optional_type().elem_type() : port.type();
}

}  // namespace

bool IsSequence(const ValueInfoProto& port) { return HeldType(port).has_sequence_type(); }

std::optional<TypeProto::TensorType> TensorTypeOf(const ValueInfoProto& port) {
  const TypeProto& type =
      IsSequence(port) ? HeldType(port).sequence_type().elem_type() : HeldType(port);
  if (!type.has_tensor_type()) return std::nullopt;
  TypeProto::TensorType tensor = type.tensor_type();
  if (IsSequence(port) && tensor.has_shape()) {
    auto& dimensions = *tensor.mutable_shape()->mutable_dim();
    dimensions.Add();
    std::rotate(dimensions.pointer_begin(), dimensions.pointer_end() - 1, dimensions.pointer_end());
  }
  return tensor;
}

Value FromPort(GraphBuilder& b, const ValueInfoProto& port, const Value& tensor) {
  if (!IsSequence(port)) return tensor;
  if (b.IsBounded(tensor.node)) b.RefuseUnknown("the shape of a sequence");
  std::vector<NodeId> elements;
  for (int64_t i = 0; i < b.extent(tensor.node, 0) && b.ok(); ++i) {
    elements.push_back(Take(b, tensor.node, 0, i));
  }
  return SequenceValue(std::move(elements), tensor.type);
}

NodeId ToPort(GraphBuilder& b, const Value& value) {
  if (value.is_tensor()) return value.node;
  if (!value.elements || value.elements->empty()) {
    return Refuse(b, "the dtype of an empty optional or sequence");
  }
  const Shape shape = b.shape(value.elements->front());
  if (!std::ranges::all_of(*value.elements, [&](NodeId x) { return b.shape(x) == shape; })) {
    return Refuse(b, "the dtype of a sequence whose elements differ in shape");
  }
  return Stack(b, *value.elements, 0);
}

}  // namespace kiln::onnx
