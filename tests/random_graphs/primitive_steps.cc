#include <algorithm>
#include <numbers>
#include <utility>

#include "compiler/lowering/detection.h"
#include "compiler/lowering/integer_products.h"
#include "compiler/lowering/math.h"
#include "compiler/lowering/movement.h"
#include "tests/random_graphs/steps.h"

namespace kiln {
namespace {

using enum ScalarOp;
using enum ValueType;

int64_t SomeDivisor(Random& random, int64_t number) {
  Ints divisors;
  for (int64_t i = 1; i <= number; ++i) {
    if (number % i == 0) divisors.push_back(i);
  }
  return divisors[random.Below(std::ssize(divisors))];
}

// Joins and splits a few axes, and inserts extents of 1.
void Reshape(Draft& d) {
  const Value x = d.Any();
  Shape shape;
  int64_t carried = 1;
  for (const int64_t extent : d.b.shape(x.id)) {
    carried *= extent;
    if (d.random.OneIn(3)) {
      shape.push_back(SomeDivisor(d.random, carried));
      carried /= shape.back();
    }
    if (!d.random.OneIn(3)) shape.push_back(std::exchange(carried, 1));
  }
  if (carried > 1 || d.random.OneIn(4)) shape.push_back(carried);
  if (shape.size() > 6) shape = {-1};
  d.Keep(x.MovedTo(d.b.Reshape(x.id, shape)));
}

void Transpose(Draft& d) {
  const Value x = d.Any(2);
  d.Keep(x.MovedTo(d.b.Transpose(x.id, d.random.Permutation(d.b.rank(x.id)))));
}

// Cuts, pads, strides, reverses and broadcasts at once.
void Slice(Draft& d) {
  const Value x = d.Any(1);
  Shape shape = d.b.shape(x.id);
  Ints start(shape.size(), 0);
  Ints step(shape.size(), 1);
  const bool may_pad = d.random.OneIn(2);
  for (const int64_t axis : d.SomeAxes(d.b.rank(x.id))) {
    const int64_t first = may_pad ? d.random.Between(-2, 1) : d.random.Below((shape[axis] + 1) / 2);
    const int64_t last = may_pad ? shape[axis] + d.random.Between(0, 2)
                                 : d.random.Between((first + shape[axis]) / 2, shape[axis] - 1);
    step[axis] = d.random.Among({1, 1, 1, 1, 2, 3, -1, -2, 0});
    start[axis] = step[axis] < 0 ? last : first;
    shape[axis] = step[axis] == 0 ? 3 : (last - first) / std::abs(step[axis]) + 1;
  }
  const double fill = d.random.OneIn(2) ? 0 : d.random.ExactValue(d.b.type(x.id));
  d.Keep(x.MovedTo(d.b.Slice(x.id, start, step, shape, fill)));
}

void Concat(Draft& d) {
  Value joined = d.Any(1);
  const int64_t axis = d.random.OneIn(2) ? -1 : d.random.Below(d.b.rank(joined.id));
  Shape shape = d.b.shape(joined.id);
  int64_t& extent = shape[d.b.Axis(axis, d.b.rank(joined.id))];
  std::vector<NodeId> parts = {joined.id};
  for (int more = d.random.Among({1, 1, 1, 1, 2, 2, 4, 18}); more > 0; --more) {
    if (d.random.OneIn(2)) extent = d.random.Between(1, 5);
    const Value part = d.Shaped(d.b.type(joined.id), shape);
    parts.insert(d.random.OneIn(2) ? parts.begin() : parts.end(), part.id);
    joined = {joined.id, joined.exact && part.exact, std::max(joined.size, part.size)};
  }
  d.Keep(joined.MovedTo(d.b.Concat(parts, axis)));
}

void Gather(Draft& d) {
  const Value x = d.Any(1);
  Shape shape(d.random.Between(0, 2));
  for (int64_t& extent : shape) extent = d.random.Between(1, 5);
  const NodeId indices = d.Shaped(kInt, shape).id;
  d.Keep(x.MovedTo(d.b.Gather(x.id, indices, d.random.Below(d.b.rank(x.id)))));
}

Window SomeWindow(Random& random, const Shape& input) {
  Window window;
  const bool is_pointwise = random.OneIn(4);
  for (size_t axis = 1; axis + 1 < input.size(); ++axis) {
    const int64_t size = is_pointwise ? 1 : random.Among({1, 2, 2, 3, 3, input.size() < 5 ? 5 : 3});
    const int64_t dilation = random.Among({1, 1, 1, 2, 3});
    const int64_t span = (size - 1) * dilation + 1;
    const int64_t before = random.OneIn(12) ? span : random.Below(span);
    window.size.push_back(size);
    window.dilation.push_back(dilation);
    window.stride.push_back(random.Among({1, 1, 1, 2, 2, 3}));
    window.pad_before.push_back(before);
    window.pad_after.push_back(std::max(random.Below(span), span - before - input[axis]));
  }
  return window;
}

template <int kSpatialAxes>
void Conv(Draft& d) {
  const Value x = d.Image(kSpatialAxes);
  const Window window = SomeWindow(d.random, d.b.shape(x.id));
  const int64_t channels = d.b.extent(x.id, -1);
  const int64_t groups = d.random.Among<int64_t>({1, 1, channels, SomeDivisor(d.random, channels)});
  Shape filter = window.size;
  filter.push_back(channels / groups);
  const int64_t terms = ElementCount(filter);
  filter.push_back(groups == 1 ? d.Channels() : groups * d.random.Among({1, 1, 1, 2, 3, 4}));
  if (!d.random.OneIn(6)) {
    return d.Keep(d.b.Conv(x.id, d.Weights(filter, terms), window, groups), x.size);
  }
  const Value weights = d.Shaped(kFloat, filter);
  d.Keep(d.b.Conv(x.id, weights.id, window, groups),
         x.size * weights.size * static_cast<double>(terms));
}

void MatMul(Draft& d) {
  GraphBuilder& b = d.b;
  const Value x = d.Pick(kFloat, 2);
  const bool is_left = !d.random.OneIn(4);
  const int64_t depth = b.extent(x.id, is_left ? -1 : -2);
  Shape shape = b.shape(x.id);
  shape.resize(d.random.OneIn(2) ? 0 : shape.size() - 2);
  for (int64_t& extent : shape) extent = d.random.OneIn(3) ? 1 : extent;
  const int64_t other = d.Channels();
  shape.insert(shape.end(), {is_left ? depth : other, is_left ? other : depth});
  Value y = {d.Weights(shape, depth), false, 1};
  if (d.random.OneIn(2)) {
    y = d.Shaped(kFloat, shape);
    y.size *= static_cast<double>(depth);
  }
  d.Keep(is_left ? b.MatMul(x.id, y.id) : b.MatMul(y.id, x.id), x.size * y.size);
}

// Keeps combine(op, x), which takes up to `terms` values into each result.
void KeepCombined(Draft& d, ScalarOp op, const Value& x, int64_t terms,
                  const std::function<NodeId(ScalarOp, NodeId)>& combine) {
  constexpr int64_t kMostFactors = 32;
  const auto count = static_cast<double>(terms);
  if (d.b.type(x.id) == kInt || op == kMin || op == kMax) {
    d.Keep(x.MovedTo(combine(op, x.id)));
  } else if (op == kMul && terms <= kMostFactors) {
    d.Keep(combine(kMul, Add(d.b, Div(d.b, Tanh(d.b, x.id), count), 1)), 3);
  } else {
    d.Keep(combine(kAdd, x.id), x.size * count);
  }
}

void Reduce(Draft& d) {
  const Value x = d.Pick(d.random.Among({kFloat, kFloat, kInt}), 1);
  const Ints axes = d.SomeAxes(d.b.rank(x.id));
  int64_t terms = 1;
  for (const int64_t axis : axes) terms *= d.b.extent(x.id, axis);
  KeepCombined(d, d.random.Among({kAdd, kMul, kMin, kMax}), x, terms,
               [&](ScalarOp op, NodeId values) { return d.b.Reduce(op, values, axes); });
}

void Scan(Draft& d) {
  const Value x = d.Pick(d.random.Among({kFloat, kInt}), 1);
  const int64_t axis = d.random.Below(d.b.rank(x.id));
  KeepCombined(d, d.random.Among({kAdd, kMul}), x, d.b.extent(x.id, axis),
               [&](ScalarOp op, NodeId values) { return d.b.Scan(op, values, axis); });
}

template <int kSpatialAxes>
void Pool(Draft& d) {
  const Value x = d.Image(kSpatialAxes);
  const Shape shape = d.b.shape(x.id);
  Window window = SomeWindow(d.random, shape);
  if (d.random.OneIn(4)) window.stride = window.size;
  if (d.random.OneIn(8)) window = {.size = {shape.begin() + 1, shape.end() - 1}};
  KeepCombined(d, d.random.Among({kAdd, kMax}), x, ElementCount(window.size),
               [&](ScalarOp op, NodeId values) {
                 const NodeId pooled = d.b.Pool(op, values, window);
                 // A window that lies wholly in the padding gives minus infinity.
                 return op == kMax ? Max(d.b, pooled, -4) : pooled;
               });
}

// Any ints, which may be large enough for their sums to wrap, or codes of bytes.
NodeId SomeInts(Draft& d, const Shape& shape) {
  const NodeId x = Mul(d.b, d.Shaped(kInt, shape).id, d.random.Among({1, 29, 123456789}));
  return d.random.OneIn(3) ? x : Binary(d.b, kAnd, x, 255);
}

Factor IntActivations(Draft& d, const Shape& shape) {
  const NodeId codes = SomeInts(d, shape);
  return {codes, d.b.Scalar(d.random.Among({0, 0, 3, 128}), kInt)};
}

// Mostly packed bytes, of which the unsigned ones are centred as they are loaded.
Factor IntWeights(Draft& d, const Shape& shape) {
  if (d.random.OneIn(5)) return IntActivations(d, shape);
  const bool is_signed = !d.random.OneIn(3);
  Tensor bytes = Tensor::Zeros(is_signed ? DataType::kInt8 : DataType::kUint8, shape);
  for (uint8_t& byte : bytes.bytes) byte = d.random.Below(256);
  const NodeId codes = d.b.Constant(std::move(bytes));
  return {codes, d.b.Scalar(is_signed ? 0 : d.random.Among({0, 100, 128}), kInt)};
}

Shape IntImageShape(Draft& d) {
  Shape shape = {d.random.Between(1, 2)};
  for (int axes = d.random.Among({1, 2, 2, 2}); axes > 0; --axes) {
    shape.push_back(d.random.Between(1, 12));
  }
  shape.push_back(d.Channels());
  return shape;
}

// The sums themselves, or bytes made of them as a quantised layer does.
void KeepSums(Draft& d, NodeId sums) {
  if (d.random.OneIn(2)) return d.Keep({sums});
  const NodeId scaled = Binary(d.b, kRoundedProduct, sums, 1234567890);
  d.Keep({Clamp(d.b, Add(d.b, Binary(d.b, kRoundedShift, scaled, 8), 100), 0, 255)});
}

void IntConv(Draft& d) {
  const Shape shape = IntImageShape(d);
  const Factor x = IntActivations(d, shape);
  const Window window = SomeWindow(d.random, shape);
  const int64_t channels = shape.back();
  const int64_t groups = d.random.Among<int64_t>({1, 1, channels, SomeDivisor(d.random, channels)});
  Shape filter = window.size;
  filter.push_back(channels / groups);
  filter.push_back(groups == 1 ? d.Channels() : groups * d.random.Among({1, 1, 2, 4}));
  KeepSums(d, IntegerConv(d.b, x, IntWeights(d, filter), {window, groups}));
}

void IntMatMul(Draft& d) {
  const Shape left = d.RandomShape(d.random.Among({2, 3}));
  const Factor x = IntActivations(d, left);
  Shape right = {left.back(), d.Channels()};
  if (left.size() == 3 && left[0] < 5 && d.random.OneIn(2)) right.insert(right.begin(), left[0]);
  KeepSums(d, IntegerMatMul(d.b, x, IntWeights(d, right)));
}

void IntPool(Draft& d) {
  const Shape shape = IntImageShape(d);
  const NodeId x = SomeInts(d, shape);
  Window window = SomeWindow(d.random, shape);
  if (d.random.OneIn(3)) window.stride = window.size;
  d.Keep({d.b.Pool(d.random.Among({kAdd, kMax}), x, window)});
}

// Resizes by the nearest pixel, or pads from the image itself.
void Resample(Draft& d) {
  Value x = d.Image(2);
  if (d.random.OneIn(3)) {
    const PadMode mode = d.random.Among({PadMode::kReflect, PadMode::kEdge, PadMode::kWrap});
    return d.Keep(x.MovedTo(Pad(d.b, x.id, {0, 1, 2, 0}, {0, 2, 1, 0}, mode)));
  }
  for (const int axis : {1, 2}) {
    const int64_t extent = d.b.extent(x.id, axis);
    const int64_t count = d.random.OneIn(2) ? 2 * extent : d.random.Between(1, 24);
    const NodeId scaled = Mul(d.b, Iota(d.b, count), static_cast<double>(extent));
    x.id = d.b.Gather(x.id, Div(d.b, scaled, static_cast<double>(count)), axis);
  }
  d.Keep(x);
}

// Adds an earlier image, so that a value is read both soon and late.
void Skip(Draft& d) {
  const Value x = d.Image(2);
  const Value y = d.Image(2);
  const NodeId fitted = d.b.Slice(y.id, Ints(4, 0), Ints(4, 1), d.b.shape(x.id));
  d.Keep({Add(d.b, x.id, fitted), x.exact && y.exact, x.size + y.size});
}

void Search(Draft& d) {
  const Value rows = d.Pick(kInt, 1);
  Shape shape = d.b.shape(rows.id);
  shape.back() = d.Extent();
  const NodeId queries = d.Shaped(kInt, shape).id;
  const bool is_exact = d.random.OneIn(2);
  d.Keep({Max(d.b, d.b.Search(rows.id, queries, is_exact), -1)});
}

void Suppress(Draft& d) {
  const int64_t images = d.random.Between(1, 2);
  const int64_t count = d.Extent();
  const NodeId boxes = OrderCorners(d.b, d.Shaped(kFloat, {images, count, 4}, /*exact=*/true).id);
  const NodeId scores =
      d.Shaped(kFloat, {images, d.random.Between(1, 3), count}, /*exact=*/true).id;
  // No overlap of exact values comes near it.
  const NodeId threshold = d.b.Scalar(std::numbers::inv_pi / 2);
  d.Keep({PickBoxes(d.b, {boxes, scores, Greater(d.b, scores, -1), threshold, {}, d.Extent()})});
}

void State(Draft& d) {
  GraphBuilder& b = d.b;
  const Value x = d.Any();
  const ValueType type = b.type(x.id);
  const NodeId state = b.State(type, b.shape(x.id));
  const NodeId mixed = Binary(b, type == kFloat ? kMax : kXor, state, x.id);
  switch (d.random.Below(4)) {
    case 0:
      b.UpdateState(state, x.id);
      return d.Keep(x.MovedTo(state));
    case 1:
      b.UpdateState(state, b.rank(x.id) > 0 ? Reverse(b, mixed, {-1}) : mixed);
      return d.Keep(x.MovedTo(state));
    case 2: {
      const NodeId older = b.State(type, b.shape(x.id));
      b.UpdateState(older, state);
      b.UpdateState(
          state, d.random.OneIn(2) ? x.id : Binary(b, type == kFloat ? kMin : kXor, older, x.id));
      return d.Keep(x.MovedTo(older));
    }
    default:
      b.UpdateState(state, mixed);
      return d.Keep(x.MovedTo(mixed));
  }
}

}  // namespace

std::vector<Step> PrimitiveSteps() {
  return {Reshape, Reshape, Transpose, Transpose, Slice,   Slice,     Concat, Concat, Gather,
          Conv<1>, Conv<2>, Conv<3>,   MatMul,    MatMul,  Reduce,    Reduce, Scan,   Pool<1>,
          Pool<3>, Search,  Suppress,  State,     IntConv, IntMatMul, IntPool};
}

std::vector<Step> ImageSteps() {
  return {Conv<2>, Conv<2>, Conv<2>, Conv<2>, Pool<2>, Resample, Skip, Skip, Slice, Concat, MatMul};
}

}  // namespace kiln
