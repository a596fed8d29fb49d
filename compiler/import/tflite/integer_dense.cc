// Convolutions and matrix products of bytes.

#include <algorithm>
#include <cmath>
#include <vector>

#include "compiler/import/tflite/fixed_point.h"
#include "compiler/import/tflite/integer_rules.h"
#include "compiler/import/tflite/windows.h"
#include "compiler/lowering/integer_products.h"
#include "compiler/lowering/math.h"
#include "compiler/lowering/movement.h"
#include "compiler/lowering/shapes.h"

namespace kiln::tflite {
namespace {

// All that a product of bytes takes but its window.
struct IntegerLayer {
  Factor x;
  // The codes are in the file's layout.
  Factor weights;
  std::optional<NodeId> bias;
  // From the sums to the result's steps: one, or one for each channel.
  std::vector<double> factors;
  ByteScale out;
  QuantizedRange range;
};

// Where an operator has its operands. The weights are input 1.
struct LayerForm {
  int input = 0;
  int bias = 2;
  // Of the weights: that of the result's channels, if it may have a scale for each.
  std::optional<int> channel_axis;
};

std::optional<IntegerLayer> ReadLayer(GraphBuilder& b, const Operator& op, LayerForm form,
                                      fb::Activation activation, ByteScale out) {
  const std::optional<CodedInput> x = op.Codes(form.input);
  const std::optional<QuantizedRange> range = CodesAfter(activation, out);
  if (!x || !range || !op.OptionalInput(1)) return std::nullopt;
  const TensorInfo& weights = op.DeclaredInput(1);
  if (!weights.quantization || SizeOf(DataTypeOf(weights.type).value_or(DataType::kInt32)) != 1) {
    return std::nullopt;
  }
  const auto& [scales, zero_points, axis] = *weights.quantization;
  const bool has_bias = op.OptionalInput(form.bias).has_value();
  if ((scales.size() > 1 && axis != form.channel_axis) ||
      (has_bias && op.DeclaredInput(form.bias).type != fb::TensorType::INT32) ||
      !std::ranges::all_of(scales,
                           [](float scale) { return scale >= 0 && std::isfinite(scale); })) {
    return std::nullopt;
  }
  IntegerLayer layer = {
      .x = {x->codes, b.Scalar(x->zero, ValueType::kInt)},
      .weights = {op.StoredInput(1),
                  b.ShrinkIfUniform(b.Integers(zero_points, {std::ssize(zero_points)}))},
      .out = out,
      .range = *range};
  if (has_bias) layer.bias = op.StoredInput(form.bias);
  for (const float scale : scales) layer.factors.push_back(x->scale * scale / out.scale);
  return layer;
}

NodeId WithIntegerBias(GraphBuilder& b, const IntegerLayer& layer, NodeId sums) {
  return layer.bias ? Add(b, sums, b.Reshape(*layer.bias, {b.extent(sums, -1)})) : sums;
}

NodeId FinishLayer(GraphBuilder& b, const IntegerLayer& layer, NodeId sums) {
  std::vector<Multiplier> multipliers(layer.factors.size());
  std::ranges::transform(layer.factors, multipliers.begin(), MultiplierFor);
  const NodeId steps = Rescale(b, WithIntegerBias(b, layer, sums), multipliers);
  return CodesOfSteps(b, steps, layer.out, layer.range);
}

template <typename Options>
NodeId ConvolveCodes(GraphBuilder& b, const IntegerLayer& layer, NodeId weights,
                     const Options& options) {
  const ConvGeometry geometry =
      GeometryOf(b, layer.x.codes, weights, PlaneSteps(options), options.padding());
  return FinishLayer(b, layer,
                     IntegerConv(b, layer.x, {weights, layer.weights.zero_point}, geometry));
}

std::optional<NodeId> Conv2dOfCodes(GraphBuilder& b, const Operator& op, ByteScale out) {
  const auto& options = op.Options<fb::Conv2DOptions>();
  const auto layer = ReadLayer(b, op, {.channel_axis = 0}, options.activation(), out);
  if (!layer || b.rank(layer->weights.codes) != 4) return std::nullopt;
  return ConvolveCodes(b, *layer, b.Transpose(layer->weights.codes, {1, 2, 3, 0}), options);
}

std::optional<NodeId> DepthwiseConv2dOfCodes(GraphBuilder& b, const Operator& op, ByteScale out) {
  const auto& options = op.Options<fb::DepthwiseConv2DOptions>();
  const auto layer = ReadLayer(b, op, {.channel_axis = 3}, options.activation(), out);
  if (!layer || b.rank(layer->weights.codes) != 4) return std::nullopt;
  const Shape filter = b.shape(layer->weights.codes);
  const NodeId weights = b.Reshape(layer->weights.codes, {filter[1], filter[2], 1, filter[3]});
  return ConvolveCodes(b, *layer, weights, options);
}

// The phases become codes before they are interleaved, so that only bytes are moved.
std::optional<NodeId> TransposeConvOfCodes(GraphBuilder& b, const Operator& op, ByteScale out) {
  const auto& options = op.Options<fb::TransposeConvOptions>();
  const LayerForm form = {.input = 2, .bias = 3, .channel_axis = 0};
  const auto layer = ReadLayer(b, op, form, options.activation(), out);
  if (!layer || b.rank(layer->weights.codes) != 4) return std::nullopt;
  const std::optional<double> zero = SoleValue(b.node(layer->weights.zero_point));
  // Each phase has factors of its own, and a small file must not ask for gigabytes of them.
  constexpr int64_t kMostPhases = 1024;
  if (!zero || int64_t{options.stride_h()} * options.stride_w() > kMostPhases) return std::nullopt;
  const NodeId weights = b.Transpose(layer->weights.codes, {1, 2, 3, 0});
  const Window steps = {.stride = {options.stride_h(), options.stride_w()}, .dilation = {1, 1}};
  const Window window =
      TransposedWindow(b, layer->x.codes, weights, steps, options.padding(), WantedExtents(op, 4));
  const auto convolve = [&, one = *layer](NodeId phase_weights, const ConvGeometry& geometry) {
    const NodeId sums = IntegerConv(b, one.x, {phase_weights, one.weights.zero_point}, geometry);
    const int64_t phases = b.ok() ? ElementCount(steps.stride) : 1;
    IntegerLayer all = one;
    if (one.bias) all.bias = Tile(b, b.Reshape(*one.bias, {b.extent(weights, -1)}), {phases});
    for (int64_t phase = 1; phase < phases && one.factors.size() > 1; ++phase) {
      all.factors.insert(all.factors.end(), one.factors.begin(), one.factors.end());
    }
    return FinishLayer(b, all, sums);
  };
  return TransposedConvBy(b, layer->x.codes, weights, *zero, window, 1, convolve);
}

// Alone among the reference kernels, this one multiplies its sums by a double, and so rounds once.
std::optional<NodeId> FullyConnectedOfCodes(GraphBuilder& b, const Operator& op, ByteScale out) {
  const auto& options = op.Options<fb::FullyConnectedOptions>();
  auto layer = ReadLayer(b, op, {.channel_axis = 0}, options.activation(), out);
  if (!layer || b.rank(layer->weights.codes) != 2 || options.weights_format() != 0) {
    return std::nullopt;
  }
  layer->weights.codes = b.Transpose(layer->weights.codes, {1, 0});
  if (!options.keep_num_dims()) {
    layer->x.codes = ReshapeToSizes(b, layer->x.codes, {-1, b.size(layer->weights.codes, 0)});
  }
  const NodeId sums = WithIntegerBias(b, *layer, IntegerMatMul(b, layer->x, layer->weights));
  return CodesOfSteps(b, RescaleRoundingOnce(b, sums, layer->factors), out, layer->range);
}

std::optional<NodeId> BatchMatMulOfCodes(GraphBuilder& b, const Operator& op, ByteScale out) {
  const auto& options = op.Options<fb::BatchMatMulOptions>();
  auto layer = ReadLayer(b, op, {}, fb::Activation::NONE, out);
  if (!layer || layer->bias) return std::nullopt;
  if (const auto right = op.Codes(1); right && !b.IsConstant(right->codes)) {
    layer->weights = {right->codes, b.Scalar(right->zero, ValueType::kInt)};
  }
  if (options.transpose_left()) layer->x.codes = MoveAxis(b, layer->x.codes, -1, -2);
  if (options.transpose_right()) layer->weights.codes = MoveAxis(b, layer->weights.codes, -1, -2);
  return FinishLayer(b, *layer, IntegerMatMul(b, layer->x, layer->weights));
}

constexpr IntegerRule kIntegerDenseRules[] = {
    {"BATCH_MATMUL", BatchMatMulOfCodes},          {"CONV_2D", Conv2dOfCodes},
    {"DEPTHWISE_CONV_2D", DepthwiseConv2dOfCodes}, {"FULLY_CONNECTED", FullyConnectedOfCodes},
    {"TRANSPOSE_CONV", TransposeConvOfCodes},
};

}  // namespace

std::span<const IntegerRule> IntegerDenseRules() { return kIntegerDenseRules; }

}  // namespace kiln::tflite
