// Convolutions and matrix products.

#include <utility>

#include "compiler/import/tflite/constants.h"
#include "compiler/import/tflite/operator.h"
#include "compiler/import/tflite/windows.h"
#include "compiler/lowering/image.h"
#include "compiler/lowering/math.h"
#include "compiler/lowering/movement.h"
#include "compiler/lowering/shapes.h"

namespace kiln::tflite {
namespace {

// Where an operator has its operands.
struct Operands {
  int input = 0;
  int weights = 1;
  int bias = 2;
};
constexpr Operands kTransposedOperands = {.input = 2, .weights = 1, .bias = 3};

// A vector of `channels`. An integer bias without a scale of its own has that of the products.
std::optional<NodeId> Bias(GraphBuilder& b, const Operator& op, int64_t channels,
                           Operands operands = {}) {
  std::optional<NodeId> bias = op.OptionalInput(operands.bias);
  if (!bias || !b.ok()) return std::nullopt;
  bias = b.Reshape(*bias, {channels});
  if (b.type(*bias) == ValueType::kFloat) return bias;
  if (BlocksOf(op.DeclaredInput(operands.weights)) != nullptr) {
    return b.Fail("an integer bias without a scale is not supported beside weights in blocks",
                  absl::StatusCode::kUnimplemented);
  }
  bias = Cast(b, *bias, ValueType::kFloat);
  for (const int factor : {operands.input, operands.weights}) {
    if (const auto& scale = op.DeclaredInput(factor).quantization) {
      bias = Mul(b, *bias, b.Floats(scale->scales, {std::ssize(scale->scales)}));
    }
  }
  return bias;
}

NodeId AddBias(GraphBuilder& b, const Operator& op, NodeId sums) {
  const std::optional<NodeId> bias = Bias(b, op, b.extent(sums, -1));
  return bias ? Add(b, sums, *bias) : sums;
}

Window VolumeSteps(const fb::Conv3DOptions& options) {
  return {.stride = {options.stride_d(), options.stride_h(), options.stride_w()},
          .dilation = {options.dilation_d(), options.dilation_h(), options.dilation_w()}};
}

template <typename Options>
Outputs Convolve(GraphBuilder& b, const Operator& op, NodeId weights, const Window& window,
                 const Options& options) {
  const NodeId x = op.Input(0);
  const ConvGeometry geometry = GeometryOf(b, x, weights, window, options.padding());
  return {Activate(b, AddBias(b, op, PaddedConv(b, x, weights, geometry)), options.activation())};
}

Outputs Conv2d(GraphBuilder& b, const Operator& op) {
  const auto& options = op.Options<fb::Conv2DOptions>();
  RequireRank(b, op.Input(1), 4, "the weights");
  return Convolve(b, op, op.TransposedInput(1, {1, 2, 3, 0}), PlaneSteps(options), options);
}

Outputs DepthwiseConv2d(GraphBuilder& b, const Operator& op) {
  const auto& options = op.Options<fb::DepthwiseConv2DOptions>();
  if (!RequireRank(b, op.Input(1), 4, "the weights")) return {};
  const Shape filter = b.shape(op.Input(1));
  const NodeId weights = b.Reshape(op.Input(1), {filter[1], filter[2], 1, filter[3]});
  return Convolve(b, op, weights, PlaneSteps(options), options);
}

Outputs Conv3d(GraphBuilder& b, const Operator& op) {
  const auto& options = op.Options<fb::Conv3DOptions>();
  RequireRank(b, op.Input(1), 5, "the weights");
  return Convolve(b, op, op.Input(1), VolumeSteps(options), options);
}

// The arguments are as for TransposedWindow.
NodeId ConvolveTransposed(GraphBuilder& b, const Operator& op, Operands operands, NodeId weights,
                          Window window, fb::Padding padding, const Ints& wanted) {
  const NodeId x = op.Input(operands.input);
  window = TransposedWindow(b, x, weights, std::move(window), padding, wanted);
  const std::optional<NodeId> bias = Bias(b, op, b.extent(weights, -1), operands);
  return TransposedConv(b, x, weights, bias, window);
}

Outputs TransposeConv2d(GraphBuilder& b, const Operator& op) {
  const auto& options = op.Options<fb::TransposeConvOptions>();
  if (!RequireRank(b, op.Input(1), 4, "the weights")) return {};
  const NodeId weights = op.TransposedInput(1, {1, 2, 3, 0});
  const Window window = {.stride = {options.stride_h(), options.stride_w()}, .dilation = {1, 1}};
  const NodeId sums = ConvolveTransposed(b, op, kTransposedOperands, weights, window,
                                         options.padding(), WantedExtents(op, 4));
  return {Activate(b, sums, options.activation())};
}

Outputs TransposeConv3d(GraphBuilder& b, const Operator& op) {
  const auto& options = op.Options<fb::Conv3DOptions>();
  if (!RequireRank(b, op.Input(1), 5, "the weights")) return {};
  const NodeId weights = MoveAxis(b, op.Input(1), -1, -2);
  const NodeId sums = ConvolveTransposed(b, op, kTransposedOperands, weights, VolumeSteps(options),
                                         options.padding(), WantedExtents(op, 5));
  return {Activate(b, sums, options.activation())};
}

// MediaPipe's transposed convolution takes no output shape, and runtimes differ on the one that
// SAME gives. So the file's own counts, unless the input has been bound to another size.
Outputs TransposeConvWithBias(GraphBuilder& b, const Operator& op) {
  const Ints options = op.CustomOptions(3);
  const fb::Padding padding = CustomPadding(options[0]);
  const Window window = {.stride = {options[2], options[1]}, .dilation = {1, 1}};
  const NodeId x = op.Input(0);
  if (!RequireRank(b, x, 4, "the input") || !RequireRank(b, op.Input(1), 4, "the weights"))
    return {};
  const Shape& declared_input = op.DeclaredInput(0).shape;
  const Shape& declared_output = op.DeclaredOutput().shape;
  Ints wanted;
  for (const int axis : {1, 2}) {
    const int64_t extent = b.extent(x, axis);
    const int64_t stride = window.stride[axis - 1];
    if (padding == fb::Padding::VALID) {
      wanted.push_back((extent - 1) * stride + b.extent(op.Input(1), axis));
    } else if (declared_input.size() == 4 && declared_output.size() == 4 &&
               declared_input[axis] == extent && declared_output[axis] > (extent - 1) * stride) {
      wanted.push_back(declared_output[axis]);
    } else {
      wanted.push_back(extent * stride);
    }
  }
  const NodeId weights = op.TransposedInput(1, {1, 2, 3, 0});
  return {ConvolveTransposed(b, op, {}, weights, window, padding, wanted)};
}

Outputs FullyConnected(GraphBuilder& b, const Operator& op) {
  const auto& options = op.Options<fb::FullyConnectedOptions>();
  if (options.weights_format() != 0) {
    return {b.Fail("shuffled weights are not supported", absl::StatusCode::kUnimplemented)};
  }
  RequireRank(b, op.Input(1), 2, "the weights");
  const NodeId weights = op.TransposedInput(1, {1, 0});
  const NodeId rows = options.keep_num_dims()
                          ? op.Input(0)
                          : ReshapeToSizes(b, op.Input(0), {-1, b.size(weights, 0)});
  return {Activate(b, AddBias(b, op, b.MatMul(rows, weights)), options.activation())};
}

Outputs BatchMatMul(GraphBuilder& b, const Operator& op) {
  const auto& options = op.Options<fb::BatchMatMulOptions>();
  const NodeId left = options.transpose_left() ? MoveAxis(b, op.Input(0), -1, -2) : op.Input(0);
  const NodeId right = options.transpose_right() ? MoveAxis(b, op.Input(1), -1, -2) : op.Input(1);
  return {b.MatMul(left, right)};
}

constexpr OperatorRule kDenseRules[] = {
    {"BATCH_MATMUL", BatchMatMul},
    {"CONV_2D", Conv2d},
    {"CONV_3D", Conv3d},
    {"CONV_3D_TRANSPOSE", TransposeConv3d},
    {"DEPTHWISE_CONV_2D", DepthwiseConv2d},
    {"FULLY_CONNECTED", FullyConnected},
    {"TRANSPOSE_CONV", TransposeConv2d},
    {"custom:Convolution2DTransposeBias", TransposeConvWithBias},
};

}  // namespace

std::span<const OperatorRule> DenseRules() { return kDenseRules; }

}  // namespace kiln::tflite
