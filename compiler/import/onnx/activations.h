#pragma once

#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "compiler/graph/builder.h"

// Activations as the attributes of recurrent and fused operators name them.
namespace kiln::onnx {

inline constexpr float kSeluAlpha = 1.67326324F;
inline constexpr float kSeluGamma = 1.05070099F;

NodeId Softsign(GraphBuilder& b, NodeId x);
NodeId ThresholdedRelu(GraphBuilder& b, NodeId x, double threshold);

// Hands out an attribute's numbers to the activations that take one.
class ParameterList {
 public:
  explicit ParameterList(std::vector<float> values) : values_(std::move(values)) {}

  double Next(double fallback) { return next_ < values_.size() ? values_[next_++] : fallback; }

 private:
  std::vector<float> values_;
  size_t next_ = 0;
};

using Activation = std::function<NodeId(NodeId)>;

// It takes its first parameter from `alphas` and its second from `betas`, which may be one list.
Activation MakeActivation(GraphBuilder& b, const std::string& written, ParameterList& alphas,
                          ParameterList& betas);

}  // namespace kiln::onnx
