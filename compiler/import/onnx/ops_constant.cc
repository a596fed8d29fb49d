// Operators that make a tensor from attributes or from a shape.
#include <algorithm>

#include "compiler/import/onnx/operators.h"
#include "compiler/lowering/math.h"
#include "compiler/lowering/movement.h"
#include "compiler/lowering/shapes.h"

namespace kiln::onnx {
namespace {

NodeId LowerConstant(GraphBuilder& b, Call& call) {
  if (call.Has("value_string") || call.Has("value_strings")) return Refuse(b, "the dtype string");
  if (call.Has("value_float")) {
    return call.Typed(b.Scalar(call.Float("value_float")), DataType::kFloat32);
  }
  if (call.Has("value_floats")) {
    const std::vector<float> values = call.FloatList("value_floats");
    return call.Typed(b.Floats(values, {std::ssize(values)}), DataType::kFloat32);
  }
  std::string name = "value";
  for (const char* other : {"value_int", "value_ints", "sparse_value"}) {
    if (call.Has(other)) name = other;
  }
  const Value value = call.TensorAttribute(name);
  return call.Typed(value.node, value.type, value.narrow_type);
}

NodeId LowerConstantOfShape(GraphBuilder& b, Call& call) {
  const Sizes shape = ReadShape(b, call.Input(0), "the shape");
  const Value value = call.Has("value") ? call.TensorAttribute("value") : Value{b.Scalar(0)};
  return call.Typed(BroadcastToSizes(b, b.Reshape(value.node, {}), shape), value.type,
                    value.narrow_type);
}

NodeId LowerShape(GraphBuilder& b, Call& call) {
  const Sizes shape = call.InputSizes(0);
  const int64_t rank = std::ssize(shape);
  const auto position = [&](int64_t axis) {
    return shape.begin() + std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank);
  };
  const auto begin = position(call.Int("start", 0));
  const Sizes part(begin, std::max(begin, position(call.Int("end", rank))));
  return call.Typed(b.ValuesOf(part), DataType::kInt64);
}

NodeId LowerSize(GraphBuilder& b, Call& call) {
  return call.Typed(b.ValueOf(ProductOf(b, call.InputSizes(0))), DataType::kInt64);
}

NodeId LowerRange(GraphBuilder& b, Call& call) {
  call.IgnoreAttribute("stash_type");
  const NodeId start = b.Reshape(call.Input(0), {});
  const NodeId limit = b.Reshape(call.Input(1), {});
  const NodeId delta = b.Reshape(call.Input(2), {});
  // The count is found in the widest type that there is, now or on the device.
  const bool is_known = b.IsConstant(start) && b.IsConstant(limit) && b.IsConstant(delta);
  const auto wide = [&](NodeId x) {
    if (IsReal(b.type(x))) return is_known ? Cast(b, x, ValueType::kDouble) : x;
    return Cast(b, x, ValueType::kLong);
  };
  const NodeId from = wide(start);
  const NodeId to = wide(limit);
  const Size count = CountSteps(b, from, to, wide(delta));
  const NodeId steps = Cast(b, Iota(b, b.Compute(ScalarOp::kMax, count, 0)), b.type(start));
  return Add(b, Mul(b, steps, delta), start);
}

NodeId LowerEyeLike(GraphBuilder& b, Call& call) {
  const NodeId x = call.InputOfRank(0, 2, 2);
  const DataType type = call.Type("dtype", call.type(0));
  const NodeId diagonal =
      Add(b, Iota(b, b.extent(x, 0), 0, 2), static_cast<double>(call.Int("k", 0)));
  return call.Typed(Cast(b, Equal(b, diagonal, Iota(b, b.extent(x, 1))), type), type);
}

}  // namespace

OperatorTable ConstantOperators() {
  return {
      {"Constant", LowerConstant}, {"ConstantOfShape", LowerConstantOfShape},
      {"EyeLike", LowerEyeLike},   {"Range", LowerRange},
      {"Shape", LowerShape},       {"Size", LowerSize},
  };
}

}  // namespace kiln::onnx
