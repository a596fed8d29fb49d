// Random operators. They draw from the distribution that ONNX states, which leaves the numbers
// open.
#include <bit>

#include "compiler/import/onnx/operators.h"
#include "compiler/lowering/math.h"
#include "compiler/lowering/random.h"

namespace kiln::onnx {
namespace {

uint32_t ReadSeed(Call& call) { return std::bit_cast<uint32_t>(call.Float("seed", 0)); }

NodeId DrawNormal(GraphBuilder& b, Call& call, const Shape& shape) {
  const NodeId scaled = Mul(b, RandomNormal(b, shape, ReadSeed(call)), call.Float("scale", 1));
  return Add(b, scaled, call.Float("mean", 0));
}

NodeId DrawUniform(GraphBuilder& b, Call& call, const Shape& shape) {
  const double low = call.Float("low", 0);
  const double width = call.Float("high", 1) - low;
  return Add(b, Mul(b, RandomUniform(b, shape, ReadSeed(call)), width), low);
}

NodeId DrawBernoulli(GraphBuilder& b, Call& call, const Shape& shape) {
  const NodeId uniform = RandomUniform(b, shape, ReadSeed(call));
  return Less(b, uniform, Cast(b, b.AtBounds(call.Input(0)), ValueType::kFloat));
}

using Draw = NodeId (*)(GraphBuilder&, Call&, const Shape&);

NodeId WithDtype(GraphBuilder& b, Call& call, NodeId x, DataType fallback) {
  const DataType type = call.Type("dtype", fallback);
  return call.Typed(Cast(b, x, type), type);
}

template <Draw kDraw>
NodeId LowerRandom(GraphBuilder& b, Call& call) {
  if (!call.Has("shape")) return b.Fail("the attribute 'shape' is missing");
  return WithDtype(b, call, kDraw(b, call, call.IntList("shape")), DataType::kFloat32);
}

template <Draw kDraw>
NodeId LowerRandomLike(GraphBuilder& b, Call& call) {
  const NodeId drawn = b.WithSizes(kDraw(b, call, call.InputShape(0)), call.InputSizes(0));
  return WithDtype(b, call, drawn, call.type(0));
}

NodeId LowerMultinomial(GraphBuilder& b, Call& call) {
  const NodeId logits = call.InputOfRank(0, 2, 2);
  const int64_t count = call.Int("sample_size", 1);
  return WithDtype(b, call, RandomCategories(b, logits, count, ReadSeed(call)), DataType::kInt32);
}

}  // namespace

OperatorTable RandomOperators() {
  return {
      {"Bernoulli", LowerRandomLike<DrawBernoulli>},
      {"Multinomial", LowerMultinomial},
      {"RandomNormal", LowerRandom<DrawNormal>},
      {"RandomNormalLike", LowerRandomLike<DrawNormal>},
      {"RandomUniform", LowerRandom<DrawUniform>},
      {"RandomUniformLike", LowerRandomLike<DrawUniform>},
  };
}

}  // namespace kiln::onnx
