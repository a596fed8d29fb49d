// Activations, and the softmax family.
#include "compiler/import/onnx/activations.h"
#include "compiler/import/onnx/layout.h"
#include "compiler/import/onnx/operators.h"
#include "compiler/lowering/math.h"
#include "compiler/lowering/movement.h"
#include "compiler/lowering/shapes.h"

namespace kiln::onnx {

namespace {

NodeId Mish(GraphBuilder& b, NodeId x) { return Mul(b, x, Tanh(b, Softplus(b, x))); }

NodeId LowerClip(GraphBuilder& b, Call& call) {
  NodeId x = call.Input(0);
  if (call.Has("min")) x = Max(b, x, call.Float("min"));
  if (call.Has(1)) x = Max(b, x, b.Reshape(call.Input(1), {}));
  if (call.Has("max")) x = Min(b, x, call.Float("max"));
  if (call.Has(2)) x = Min(b, x, b.Reshape(call.Input(2), {}));
  return x;
}

NodeId LowerCelu(GraphBuilder& b, Call& call) {
  const NodeId x = call.Input(0);
  const double alpha = call.Float("alpha", 1);
  const NodeId curve = Mul(b, Unary(b, ScalarOp::kExpm1, Mul(b, x, 1 / alpha)), alpha);
  return Select(b, Less(b, x, 0), curve, x);
}

NodeId LowerElu(GraphBuilder& b, Call& call) {
  return Elu(b, call.Input(0), call.Float("alpha", 1));
}

NodeId LowerSelu(GraphBuilder& b, Call& call) {
  const NodeId elu = Elu(b, call.Input(0), call.Float("alpha", kSeluAlpha));
  return Mul(b, elu, call.Float("gamma", kSeluGamma));
}

NodeId LowerGelu(GraphBuilder& b, Call& call) {
  const bool by_tanh = call.Choice<bool>("approximate", {{"none", false}, {"tanh", true}});
  return by_tanh ? GeluTanh(b, call.Input(0)) : Gelu(b, call.Input(0));
}

NodeId LowerSwish(GraphBuilder& b, Call& call) {
  const NodeId x = call.Input(0);
  return Mul(b, x, Sigmoid(b, Mul(b, x, call.Float("alpha", 1))));
}

template <Lowering kGate>
NodeId LowerGated(GraphBuilder& b, Call& call) {
  const NodeId gate = kGate(b, call);
  return Mul(b, gate, call.Input(1));
}

NodeId LowerHardSigmoid(GraphBuilder& b, Call& call) {
  const float alpha = call.Float("alpha", 0.2F);
  const float beta = call.Float("beta", 0.5F);
  return HardSigmoid(b, call.Input(0), alpha, beta);
}

NodeId LowerLeakyRelu(GraphBuilder& b, Call& call) {
  return LeakyRelu(b, call.Input(0), call.Float("alpha", 0.01F));
}

// Before opset 7, a vector of slopes goes with the channels.
NodeId LowerPRelu(GraphBuilder& b, Call& call) {
  const NodeId x = call.Input(0);
  const NodeId slope = call.Input(1);
  const bool per_channel = call.opset() < 7 && b.rank(slope) == 1 && b.rank(x) > 1;
  return LeakyRelu(b, x, per_channel ? AlignWithAxis(b, slope, x, 1) : slope);
}

NodeId LowerShrink(GraphBuilder& b, Call& call) {
  const NodeId x = AsReal(b, call.Input(0));
  const float bias = call.Float("bias", 0);
  const float threshold = call.Float("lambd", 0.5F);
  const NodeId lowered = Sub(b, x, bias);
  const NodeId upper = Select(b, Greater(b, x, threshold), lowered, 0);
  const NodeId raised = Add(b, x, bias);
  return Cast(b, Select(b, Less(b, x, -threshold), raised, upper), call.type(0));
}

NodeId LowerThresholdedRelu(GraphBuilder& b, Call& call) {
  return ThresholdedRelu(b, call.Input(0), call.Float("alpha", 1));
}

NodeId Hardmax(GraphBuilder& b, NodeId x, int64_t axis) {
  const NodeId winner = ArgMax(b, x, axis);
  return Cast(b, Equal(b, winner, Iota(b, b.size(x, axis), axis, b.rank(x))), ValueType::kFloat);
}

// Before opset 13, all the axes from `axis` on count as one.
template <NodeId (*kFunction)(GraphBuilder&, NodeId, int64_t)>
NodeId LowerAlongAxis(GraphBuilder& b, Call& call) {
  const NodeId x = call.Input(0);
  if (call.opset() >= 13) return kFunction(b, x, call.Int("axis", -1));
  const int64_t axis = call.Int("axis", 1);
  const Shape shape = b.shape(x);
  const int first = b.Axis(axis, b.rank(x));
  if (!b.ok() || ElementCount({shape.begin() + first + 1, shape.end()}) == 1)
    return kFunction(b, x, axis);
  return ReshapeToSizes(b, kFunction(b, Flatten(b, x, axis), 1), b.sizes(x));
}

}  // namespace

OperatorTable ActivationOperators() {
  return {
      {"Celu", LowerCelu},
      {"Clip", LowerClip},
      {"Elu", LowerElu},
      {"GeGLU", LowerGated<LowerGelu>},
      {"Gelu", LowerGelu},
      {"HardSigmoid", LowerHardSigmoid},
      {"HardSwish", Apply<HardSwish>},
      {"Hardmax", LowerAlongAxis<Hardmax>},
      {"LeakyRelu", LowerLeakyRelu},
      {"LogSoftmax", LowerAlongAxis<LogSoftmax>},
      {"Mish", Apply<Mish>},
      {"PRelu", LowerPRelu},
      {"Relu", Apply<Relu>},
      {"Selu", LowerSelu},
      {"Shrink", LowerShrink},
      {"Sigmoid", Apply<Sigmoid>},
      {"Softmax", LowerAlongAxis<Softmax>},
      {"Softplus", Apply<Softplus>},
      {"Softsign", Apply<Softsign>},
      {"SwiGLU", LowerGated<LowerSwish>},
      {"Swish", LowerSwish},
      {"Tanh", Apply<Tanh>},
      {"ThresholdedRelu", LowerThresholdedRelu},
  };
}

}  // namespace kiln::onnx
