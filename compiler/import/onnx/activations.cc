#include "compiler/import/onnx/activations.h"

#include <limits>
#include <map>
#include <optional>

#include "absl/strings/ascii.h"
#include "compiler/import/onnx/value.h"
#include "compiler/lowering/math.h"

namespace kiln::onnx {
namespace {

struct NamedActivation {
  NodeId (*apply)(GraphBuilder& b, NodeId x, double alpha, double beta);
  // The defaults of the parameters that it has.
  std::optional<double> alpha;
  std::optional<double> beta;
};

template <NodeId (*kFunction)(GraphBuilder&, NodeId)>
NodeId WithoutParameters(GraphBuilder& b, NodeId x, double /*alpha*/, double /*beta*/) {
  return kFunction(b, x);
}

template <auto kFunction>
NodeId WithAlpha(GraphBuilder& b, NodeId x, double alpha, double /*beta*/) {
  return kFunction(b, x, alpha);
}

NodeId Affine(GraphBuilder& b, NodeId x, double alpha, double beta) {
  return Add(b, Mul(b, x, alpha), beta);
}

NodeId ClipBetween(GraphBuilder& b, NodeId x, double low, double high) {
  return Clamp(b, x, low, high);
}

NodeId ScaledTanh(GraphBuilder& b, NodeId x, double alpha, double beta) {
  return Mul(b, Tanh(b, Mul(b, x, beta)), alpha);
}

NodeId Selu(GraphBuilder& b, NodeId x, double alpha, double gamma) {
  return Mul(b, Elu(b, x, alpha), gamma);
}

const std::map<std::string, NamedActivation>& NamedActivations() {
  constexpr double kUnbounded = std::numeric_limits<double>::infinity();
  static const auto* const kTable = new std::map<std::string, NamedActivation>{
      {"affine", {Affine, 1, 0}},
      {"clip", {ClipBetween, -kUnbounded, kUnbounded}},
      {"elu", {WithAlpha<Elu>, 1}},
      {"hardsigmoid", {HardSigmoid, 0.2, 0.5}},
      {"hardswish", {WithoutParameters<HardSwish>}},
      {"leakyrelu", {WithAlpha<LeakyRelu>, 0.01}},
      {"relu", {WithoutParameters<Relu>}},
      {"scaledtanh", {ScaledTanh, 1, 1}},
      {"selu", {Selu, kSeluAlpha, kSeluGamma}},
      {"sigmoid", {WithoutParameters<Sigmoid>}},
      {"softplus", {WithoutParameters<Softplus>}},
      {"softsign", {WithoutParameters<Softsign>}},
      {"tanh", {WithoutParameters<Tanh>}},
      {"thresholdedrelu", {WithAlpha<ThresholdedRelu>, 1}},
  };
  return *kTable;
}

}  // namespace

NodeId Softsign(GraphBuilder& b, NodeId x) { return Div(b, x, Add(b, Abs(b, x), 1)); }

NodeId ThresholdedRelu(GraphBuilder& b, NodeId x, double threshold) {
  return Select(b, Greater(b, x, threshold), x, 0);
}

Activation MakeActivation(GraphBuilder& b, const std::string& written, ParameterList& alphas,
                          ParameterList& betas) {
  const auto found = NamedActivations().find(absl::AsciiStrToLower(written));
  if (found == NamedActivations().end()) {
    Refuse(b, "the activation '" + written + "'");
    return std::identity();
  }
  const NamedActivation& named = found->second;
  const double alpha = named.alpha ? alphas.Next(*named.alpha) : 0;
  const double beta = named.beta ? betas.Next(*named.beta) : 0;
  return [&b, &named, alpha, beta](NodeId x) { return named.apply(b, x, alpha, beta); };
}

}  // namespace kiln::onnx
