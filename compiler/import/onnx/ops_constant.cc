// Operators whose results are known when compiling.
#include <algorithm>

#include "compiler/import/onnx/operators.h"
#include "compiler/lowering/math.h"
#include "compiler/lowering/movement.h"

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
  const Shape shape = call.ConstantInts(0, "the shape");
  const Value value = call.Has("value") ? call.TensorAttribute("value") : Value{b.Scalar(0)};
  return call.Typed(BroadcastTo(b, b.Reshape(value.node, {}), shape), value.type,
                    value.narrow_type);
}

NodeId LowerShape(GraphBuilder& b, Call& call) {
  const Shape shape = call.InputShape(0);
  const int64_t rank = std::ssize(shape);
  const auto position = [&](int64_t axis) {
    return shape.begin() + std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank);
  };
  const auto begin = position(call.Int("start", 0));
  const Ints part(begin, std::max(begin, position(call.Int("end", rank))));
  return call.Typed(b.Integers(part, {std::ssize(part)}), DataType::kInt64);
}

NodeId LowerSize(GraphBuilder& b, Call& call) {
  return call.Typed(b.Integers({ElementCount(call.InputShape(0))}, {}), DataType::kInt64);
}

NodeId LowerRange(GraphBuilder& b, Call& call) {
  call.IgnoreAttribute("stash_type");
  const NodeId start = b.Reshape(call.Input(0), {});
  const NodeId limit = b.Reshape(call.Input(1), {});
  const NodeId delta = b.Reshape(call.Input(2), {});
  // The count is found in the widest type, where the difference is exact.
  const auto wide = [&](NodeId x) {
    return Cast(b, x, IsReal(b.type(x)) ? ValueType::kDouble : ValueType::kLong);
  };
  const NodeId from = wide(start);
  const NodeId backwards = Sub(b, from, wide(limit));
  const Ints count = b.ConstantInts(Neg(b, FloorDiv(b, backwards, wide(delta))), "the range");
  if (!b.ok()) return start;
  if (SoleValue(b.node(delta)) == 0) return b.Fail("the delta must not be 0");
  const NodeId steps = Cast(b, Iota(b, std::max<int64_t>(count[0], 0)), b.type(start));
  return Add(b, Mul(b, steps, delta), start);
}

NodeId LowerEyeLike(GraphBuilder& b, Call& call) {
  const NodeId x = call.InputOfRank(0, 2, 2);
  const DataType type = call.Type("dtype", call.type(0));
  const NodeId diagonal =
      Add(b, Iota(b, b.extent(x, 0), 0, 2), static_cast<double>(call.Int("k", 0)));
  return call.Typed(Cast(b, Equal(b, diagonal, Iota(b, b.extent(x, 1))), type), type);
}

// The flat positions of the elements that are not zero. Their number decides a shape.
NodeId NonZeroPositions(GraphBuilder& b, NodeId x, const std::string& what) {
  const Ints flags = b.ConstantInts(Cast(b, x, ValueType::kBool), what);
  Ints positions;
  for (int64_t i = 0; i < std::ssize(flags); ++i) {
    if (flags[i] != 0) positions.push_back(i);
  }
  return b.Integers(positions, {std::ssize(positions)});
}

NodeId LowerNonZero(GraphBuilder& b, Call& call) {
  const NodeId x = call.Input(0);
  const Shape shape = b.shape(x);
  Ints strides;
  for (auto axis = shape.begin(); axis != shape.end(); ++axis) {
    strides.push_back(ElementCount(Shape(axis + 1, shape.end())));
  }
  const Shape column = {b.rank(x), 1};
  const NodeId positions = NonZeroPositions(b, x, "the input, which decides a shape,");
  const NodeId steps = Div(b, positions, b.Integers(strides, column));
  return call.Typed(Binary(b, ScalarOp::kRem, steps, b.Integers(shape, column)), DataType::kInt64);
}

NodeId LowerCompress(GraphBuilder& b, Call& call) {
  const NodeId x = call.Has("axis") ? call.Input(0) : b.Reshape(call.Input(0), {-1});
  const NodeId positions = NonZeroPositions(b, call.Input(1), "the condition");
  return Gather(b, x, positions, call.Int("axis", 0), Indices::kFromStart);
}

}  // namespace

OperatorTable ConstantOperators() {
  return {
      {"Compress", LowerCompress},
      {"Constant", LowerConstant},
      {"ConstantOfShape", LowerConstantOfShape},
      {"EyeLike", LowerEyeLike},
      {"NonZero", LowerNonZero},
      {"Range", LowerRange},
      {"Shape", LowerShape},
      {"Size", LowerSize},
  };
}

}  // namespace kiln::onnx
