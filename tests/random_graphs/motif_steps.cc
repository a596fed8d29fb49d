#include <limits>

#include "compiler/lowering/math.h"
#include "compiler/lowering/movement.h"
#include "tests/random_graphs/steps.h"

namespace kiln {
namespace {

using enum ScalarOp;
using enum ValueType;

NodeId Activate(Draft& d, NodeId x) {
  switch (d.random.Below(6)) {
    case 0:
      return Clamp(d.b, x, 0, 6);
    case 1:
      return HardSwish(d.b, x);
    case 2:
      return LeakyRelu(d.b, x, d.PerChannel(x));
    case 3:
      return Gelu(d.b, x);
    default:
      return Relu(d.b, x);
  }
}

// A 2-D convolution with a bias that keeps the image's size at stride 1. Its padding may be
// explicit, and batch normalisation may follow.
NodeId Layer(Draft& d, NodeId x, int64_t size, int64_t outputs, int64_t stride = 1,
             int64_t groups = 1) {
  GraphBuilder& b = d.b;
  const int64_t inputs = b.extent(x, -1) / groups;
  const int64_t pad = size / 2;
  Window window = {.stride = {stride, stride}};
  if (d.random.OneIn(3)) {
    x = Pad(b, x, {0, pad, pad, 0}, {0, pad, pad, 0});
  } else {
    window.pad_before = window.pad_after = {pad, pad};
  }
  x = b.Conv(x, d.Weights({size, size, inputs, outputs}, size * size * inputs), window, groups);
  x = Add(b, x, d.PerChannel(x));
  if (!d.random.OneIn(4)) return x;
  x = Mul(b, d.PerChannel(x), x);
  return Sub(b, x, d.PerChannel(x));
}

NodeId Depthwise(Draft& d, NodeId x, int64_t stride) {
  const int64_t channels = d.b.extent(x, -1);
  return Layer(d, x, d.random.Among({3, 3, 5}), channels, stride, channels);
}

NodeId Dense(Draft& d, NodeId x, int64_t outputs) {
  const int64_t inputs = d.b.extent(x, -1);
  Shape shape = d.b.shape(x);
  shape.back() = outputs;
  if (d.random.OneIn(2)) x = d.b.Reshape(x, {-1, inputs});
  x = d.b.Reshape(d.b.MatMul(x, d.Weights({inputs, outputs}, inputs)), shape);
  return Add(d.b, x, d.PerChannel(x));
}

NodeId ChannelsFirst(GraphBuilder& b, NodeId x) { return b.Transpose(x, {0, 3, 1, 2}); }
NodeId ChannelsLast(GraphBuilder& b, NodeId x) { return b.Transpose(x, {0, 2, 3, 1}); }

void ResidualBlock(Draft& d) {
  const Value x = d.Image(2);
  const NodeId inner = Activate(d, Layer(d, x.id, 3, d.Channels()));
  const NodeId outer = Layer(d, inner, d.random.Among({1, 3}), d.b.extent(x.id, -1));
  d.Keep(Activate(d, Add(d.b, outer, x.id)), 2 * x.size);
}

void InvertedResidual(Draft& d) {
  const Value x = d.Image(2);
  const int64_t stride = d.random.Among({1, 1, 2});
  NodeId y = Activate(d, Layer(d, x.id, 1, 2 * d.Channels()));
  y = Activate(d, Depthwise(d, y, stride));
  y = Layer(d, y, 1, d.b.extent(x.id, -1));
  d.Keep(stride == 1 ? Add(d.b, x.id, y) : y, 2 * x.size);
}

// Halves the image, with a pooled shortcut that is padded to the new channels.
void DownsamplingBlock(Draft& d) {
  GraphBuilder& b = d.b;
  const Value x = d.Image(2);
  const int64_t more = d.random.Among({0, 3, 4, 8});
  const NodeId y = Layer(d, Depthwise(d, x.id, 2), 1, b.extent(x.id, -1) + more);
  const NodeId pooled = b.Pool(kMax, x.id, {.size = {2, 2}, .stride = {2, 2}, .pad_after = {1, 1}});
  d.Keep(Activate(d, Add(b, y, Pad(b, pooled, {0, 0, 0, 0}, {0, 0, 0, more}))), 2 * x.size);
}

// The fill counts, unless it is neutral.
void PaddedMaxPool(Draft& d) {
  const Value x = d.Image(2);
  const double fill = d.random.Among({0.0, -std::numeric_limits<double>::infinity()});
  const NodeId padded = Pad(d.b, x.id, {0, 1, 1, 0}, {0, 1, 1, 0}, PadMode::kConstant, fill);
  d.Keep(x.MovedTo(d.b.Pool(kMax, padded, {.size = {3, 3}, .stride = {2, 2}})));
}

void SqueezeExcite(Draft& d) {
  const Value x = d.Image(2);
  const NodeId squeezed = Activate(d, Layer(d, Mean(d.b, x.id, {1, 2}), 1, d.Channels()));
  const NodeId gate = Sigmoid(d.b, Dense(d, squeezed, d.b.extent(x.id, -1)));
  d.Keep(Mul(d.b, x.id, gate), x.size);
}

// Maps, a concatenation and a shuffle between layers, as a channels-first exporter writes them.
void ChannelsFirstBlock(Draft& d) {
  GraphBuilder& b = d.b;
  const Value x = d.Image(2);
  const Shape s = b.shape(x.id);
  NodeId y = Relu(b, ChannelsFirst(b, Layer(d, x.id, 3, s[3])));
  y = b.Concat({Mul(b, y, d.Weights({s[3], 1, 1}, 1)), ChannelsFirst(b, x.id)}, 1);
  if (d.random.OneIn(2)) {
    y = b.Transpose(b.Reshape(y, {s[0], 2, s[3], s[1], s[2]}), {0, 2, 1, 3, 4});
    y = b.Reshape(y, {s[0], 2 * s[3], s[1], s[2]});
  }
  y = ChannelsFirst(b, Layer(d, ChannelsLast(b, y), 1, d.random.Between(1, 6)));
  d.Keep(d.random.OneIn(2) ? Dense(d, b.Reshape(y, {s[0], -1}), d.Channels()) : y, 2 * x.size);
}

void DetectionHeads(Draft& d) {
  const Value x = d.Image(2);
  const int64_t batch = d.b.extent(x.id, 0);
  const int64_t numbers = d.random.Among({1, 2, 4, 7});
  std::vector<NodeId> heads;
  for (const NodeId features : {x.id, Activate(d, Depthwise(d, x.id, 2))}) {
    const NodeId head = Layer(d, features, 1, numbers * d.random.Between(1, 3));
    heads.push_back(d.b.Reshape(head, {batch, -1, numbers}));
  }
  d.Keep(d.b.Concat(heads, 1), x.size);
}

void Upsampling(Draft& d) {
  const Value x = d.Image(2);
  const NodeId deep = Layer(d, x.id, 1, 4 * d.random.Between(1, 5));
  const DepthOrder order = d.random.Among({DepthOrder::kBlockMajor, DepthOrder::kChannelMajor});
  d.Keep(Activate(d, DepthToSpace(d.b, deep, 2, order)), x.size);
}

void Softmax(Draft& d) {
  const Value x = d.Pick(kFloat, 1);
  const int64_t axis = d.SomeAxes(d.b.rank(x.id)).front();
  if (d.random.OneIn(3)) return d.Keep(LogSoftmax(d.b, x.id, axis), 2 * x.size + 4);
  d.Keep(Softmax(d.b, x.id, axis), 1);
}

void LayerNorm(Draft& d) {
  GraphBuilder& b = d.b;
  const NodeId x = d.Pick(kFloat, 1).id;
  const Ints axes = d.SomeAxes(b.rank(x));
  NodeId mean = Mean(b, x, axes);
  if (d.random.OneIn(3)) mean = Unsqueeze(b, Mul(b, Squeeze(b, mean, axes), 0.5), axes);
  const NodeId centred = Sub(b, x, mean);
  // The large epsilon keeps a row of nearly equal values from magnifying its errors.
  const NodeId variance = Add(b, Mean(b, Binary(b, kPow, centred, 2), axes), 0.5);
  const NodeId scaled = Mul(b, Div(b, centred, Sqrt(b, variance)), d.PerChannel(x));
  d.Keep(Add(b, scaled, d.PerChannel(x)), 4);
}

void ArgMax(Draft& d) {
  const Value x = d.PickExact();
  const NodeId values = d.b.rank(x.id) == 0 ? d.b.Reshape(x.id, {1}) : x.id;
  d.Keep({ArgMax(d.b, values, d.random.Below(d.b.rank(values)))});
}

void Attention(Draft& d) {
  GraphBuilder& b = d.b;
  const Shape split = {d.random.Among({1, 1, 2}), d.random.Between(1, 17), d.random.Between(1, 3),
                       d.random.Among({3, 4, 8})};
  const Shape shape = {split[0], split[1], split[2] * split[3]};
  const Value x = d.Shaped(kFloat, shape);
  const auto project = [&](const Ints& permutation) {
    return b.Transpose(b.Reshape(Dense(d, x.id, shape[2]), split), permutation);
  };
  const NodeId queries = project({0, 2, 1, 3});
  const NodeId scores = Div(b, b.MatMul(queries, project({0, 2, 3, 1})), 2 * x.size);
  const NodeId weights = Softmax(b, scores, -1);
  const NodeId mixed = b.Transpose(b.MatMul(weights, project({0, 2, 1, 3})), {0, 2, 1, 3});
  d.Keep(Add(b, Dense(d, b.Reshape(mixed, shape), shape[2]), x.id), 2 * x.size);
}

}  // namespace

std::vector<Step> MotifSteps() {
  return {ResidualBlock,  InvertedResidual, DownsamplingBlock,
          PaddedMaxPool,  SqueezeExcite,    ChannelsFirstBlock,
          DetectionHeads, Upsampling,       Softmax,
          LayerNorm,      ArgMax,           Attention};
}

}  // namespace kiln
