// The float operators, apart from attention, that ONNX Runtime's optimiser fuses standard ones
// into.
#include "compiler/import/onnx/activations.h"
#include "compiler/import/onnx/convolution.h"
#include "compiler/import/onnx/operators.h"
#include "compiler/lowering/math.h"
#include "compiler/lowering/movement.h"
#include "compiler/lowering/shapes.h"

namespace kiln::onnx {
namespace {

NodeId FusedActivation(GraphBuilder& b, Call& call, NodeId x, ParameterList& alphas,
                       ParameterList& betas) {
  return call.Has("activation") ? MakeActivation(b, call.String("activation"), alphas, betas)(x)
                                : x;
}

NodeId AddOptional(GraphBuilder& b, Call& call, NodeId x, int input) {
  return call.Has(input) ? Add(b, x, call.Input(input)) : x;
}

NodeId LowerFusedConv(GraphBuilder& b, Call& call) {
  const NodeId x = call.InputOfRank(0, 3, 5);
  const NodeId weights = call.Input(1);
  const NodeId sum = AddOptional(b, call, Convolve(b, call, x, weights, call.OptionalInput(2)), 3);
  ParameterList parameters(call.FloatList("activation_params"));
  return FusedActivation(b, call, sum, parameters, parameters);
}

// The attribute's number, if it has one.
ParameterList SingleParameter(Call& call, const std::string& name) {
  return ParameterList(call.Has(name) ? std::vector{call.Float(name)} : std::vector<float>{});
}

NodeId LowerFusedGemm(GraphBuilder& b, Call& call) {
  const NodeId product = Operators().at("Gemm")(b, call);
  ParameterList alphas = SingleParameter(call, "activation_alpha");
  ParameterList betas =
      SingleParameter(call, call.Has("activation_gamma") ? "activation_gamma" : "activation_beta");
  return FusedActivation(b, call, product, alphas, betas);
}

// transBatch says that the rows come before the batch axes, and not after them.
NodeId FusedOperand(GraphBuilder& b, Call& call, int input, const std::string& letter) {
  NodeId x = call.Input(input);
  if (call.Flag("transBatch" + letter)) x = MoveAxis(b, x, 0, -2);
  return call.Flag("trans" + letter) && b.rank(x) > 1 ? MoveAxis(b, x, -1, -2) : x;
}

NodeId LowerFusedMatMul(GraphBuilder& b, Call& call) {
  const NodeId x = FusedOperand(b, call, 0, "A");
  const NodeId product = b.MatMul(x, FusedOperand(b, call, 1, "B"));
  return Mul(b, product, call.Float("alpha", 1));
}

template <NodeId (*kFunction)(GraphBuilder&, NodeId)>
NodeId ApplyAfterBias(GraphBuilder& b, Call& call) {
  return kFunction(b, AddOptional(b, call, call.Input(0), 1));
}

NodeId LowerQuickGelu(GraphBuilder& b, Call& call) {
  const NodeId x = call.Input(0);
  return Mul(b, x, Sigmoid(b, Mul(b, x, call.Float("alpha", 1.702F))));
}

// Along the last axis, and scaled by input `gamma`. Without centring it is an RMS normalisation.
NodeId NormalizeFeatures(GraphBuilder& b, Call& call, NodeId x, bool centers, int gamma) {
  if (centers) x = Sub(b, x, Mean(b, x, {-1}));
  const NodeId variance = Add(b, Mean(b, Square(b, x), {-1}), call.Float("epsilon", 1e-12F));
  const NodeId normalized = Mul(b, x, Rsqrt(b, variance));
  return Mul(b, normalized, call.Input(gamma));
}

// The input, its skip connection and a bias, whose sum is also the fourth output.
NodeId SkipSum(GraphBuilder& b, Call& call, int bias) {
  const NodeId x = AddOptional(b, call, call.Input(0), bias);
  const NodeId sum = Add(b, x, call.Input(1));
  call.SetOutput(3, sum);
  return sum;
}

NodeId LowerSkipLayerNormalization(GraphBuilder& b, Call& call) {
  return AddOptional(b, call, NormalizeFeatures(b, call, SkipSum(b, call, 4), true, 2), 3);
}

NodeId LowerSkipSimplifiedLayerNormalization(GraphBuilder& b, Call& call) {
  return NormalizeFeatures(b, call, SkipSum(b, call, 3), false, 2);
}

// A BERT's first layer. Its second output is the number of tokens that each row's mask shows.
NodeId LowerEmbedLayerNormalization(GraphBuilder& b, Call& call) {
  enum : uint8_t {
    kIds,
    kSegmentIds,
    kWords,
    kPositions,
    kSegments,
    kGamma,
    kBeta,
    kShown,
    kPlaces
  };
  const auto embed = [&](int table, NodeId indices) {
    return Gather(b, call.InputOfRank(table, 2, 2), indices, 0, Indices::kFromStart);
  };
  const NodeId ids = call.InputOfRank(kIds, 2, 2);
  NodeId sum = embed(kWords, ids);
  const NodeId places = call.Has(kPlaces) ? call.Input(kPlaces) : Iota(b, b.size(ids, 1));
  sum = Add(b, sum, embed(kPositions, places));
  if (call.Has(kSegments)) sum = Add(b, sum, embed(kSegments, call.Input(kSegmentIds)));
  call.SetOutput(2, sum, call.type(kWords));

  call.IgnoreAttribute("mask_index_type");
  const NodeId shown =
      call.Has(kShown) ? Equal(b, call.Input(kShown), 1) : FilledLike(b, ids, 0, ValueType::kBool);
  const NodeId counts = Sum(b, Cast(b, shown, ValueType::kInt), {1});
  call.SetOutput(1, Squeeze(b, counts, {1}), DataType::kInt32);
  const NodeId normalized = NormalizeFeatures(b, call, sum, true, kGamma);
  return call.Typed(Add(b, normalized, call.Input(kBeta)), call.type(kWords));
}

}  // namespace

OperatorTable FusedOperators() {
  return {
      {"com.microsoft.BiasGelu", ApplyAfterBias<Gelu>},
      {"com.microsoft.EmbedLayerNormalization", LowerEmbedLayerNormalization},
      {"com.microsoft.FastGelu", ApplyAfterBias<GeluTanh>},
      {"com.microsoft.FusedConv", LowerFusedConv},
      {"com.microsoft.FusedGemm", LowerFusedGemm},
      {"com.microsoft.FusedMatMul", LowerFusedMatMul},
      {"com.microsoft.Gelu", Apply<Gelu>},
      {"com.microsoft.QuickGelu", LowerQuickGelu},
      {"com.microsoft.SkipLayerNormalization", LowerSkipLayerNormalization},
      {"com.microsoft.SkipSimplifiedLayerNormalization", LowerSkipSimplifiedLayerNormalization},
      {"com.microsoft.TransposeMatMul", LowerFusedMatMul},
  };
}

}  // namespace kiln::onnx
