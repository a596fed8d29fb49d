#include "tests/random_graphs/draft.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "absl/strings/str_cat.h"
#include "compiler/graph/limits.h"
#include "compiler/lowering/math.h"
#include "compiler/lowering/movement.h"

namespace kiln {
namespace {

constexpr int64_t kMostNewElements = 3000;
constexpr int64_t kMostKeptElements = 12000;
constexpr double kLargestSize = 6;

Shape CutDown(Shape shape, int64_t most_elements) {
  while (ElementCount(shape) > most_elements) {
    int64_t& longest = *std::ranges::max_element(shape);
    longest = (longest + 1) / 2;
  }
  return shape;
}

}  // namespace

int64_t Draft::Extent() {
  if (random.OneIn(12)) return random.Among({33, 64, 67, 130, 257, 1031});
  return random.Among({1, 1, 2, 3, 3, 4, 5, 5, 6, 7, 8, 9, 11, 13, 16, 17});
}

int64_t Draft::Channels() { return random.Among({1, 2, 3, 4, 5, 6, 8, 12, 13, 16, 24, 35, 64}); }

Shape Draft::RandomShape(int rank) {
  Shape shape(rank);
  for (int64_t& extent : shape) extent = Extent();
  return CutDown(shape, kMostNewElements);
}

Ints Draft::SomeAxes(int rank) {
  if (rank > 0 && random.OneIn(3)) return {rank - 1};
  Ints axes = random.Permutation(rank);
  if (rank > 0) axes.resize(random.Between(1, rank));
  return axes;
}

const Value* Draft::Find(const std::function<bool(const Value&)>& suits) {
  Entry* found = nullptr;
  for (auto entry = entries_.rbegin(); entry != entries_.rend(); ++entry) {
    if (!suits(entry->value)) continue;
    found = &*entry;
    if (!random.OneIn(4)) break;
  }
  if (found == nullptr) return nullptr;
  found->is_read = true;
  return &found->value;
}

Value Draft::Any(int least_rank) {
  const Value* found = Find([&](const Value& x) { return b.rank(x.id) >= least_rank; });
  if (found != nullptr) return *found;
  using enum ValueType;
  return Pick(random.Among({kFloat, kFloat, kFloat, kInt, kBool}), least_rank);
}

Value Draft::Pick(ValueType type, int least_rank) {
  const Value* found =
      Find([&](const Value& x) { return b.type(x.id) == type && b.rank(x.id) >= least_rank; });
  if (found != nullptr) return *found;
  return Input(type,
               RandomShape(std::max(least_rank, random.Among({0, 1, 2, 2, 3, 3, 4, 4, 5, 6}))));
}

Value Draft::PickExact() {
  const Value* found =
      Find([&](const Value& x) { return b.type(x.id) == ValueType::kFloat && x.exact; });
  if (found != nullptr) return *found;
  return Input(ValueType::kFloat, RandomShape(static_cast<int>(random.Between(0, 4))));
}

Value Draft::Image(int spatial_axes) {
  const Value* found = Find([&](const Value& x) {
    return b.type(x.id) == ValueType::kFloat && b.rank(x.id) == spatial_axes + 2;
  });
  if (found != nullptr) return *found;
  Shape shape = {random.Among({1, 1, 1, 2, 3})};
  for (int i = 0; i < spatial_axes; ++i) shape.push_back(random.Between(1, 30 / spatial_axes));
  shape.push_back(Channels());
  shape = CutDown(shape, kMostKeptElements);
  return random.OneIn(2) ? Input(ValueType::kFloat, shape) : Shaped(ValueType::kFloat, shape);
}

NodeId Draft::Fit(NodeId x, const Shape& shape) {
  if (b.rank(x) == std::ssize(shape) && random.OneIn(2)) {
    return b.Slice(x, Ints(shape.size(), 0), Ints(shape.size(), 1), shape, 1);
  }
  const int64_t count = ElementCount(shape);
  const int64_t repeats = (count - 1) / ElementCount(b.shape(x)) + 1;
  return b.Reshape(SliceAxis(b, Tile(b, b.Reshape(x, {-1}), {repeats}), 0, 0, count), shape);
}

Value Draft::Shaped(ValueType type, const Shape& shape, bool exact) {
  const auto suits = [&](const Value& x) { return b.type(x.id) == type && (x.exact || !exact); };
  if (!random.OneIn(4)) {
    const Value* found = Find([&](const Value& x) { return suits(x) && b.shape(x.id) == shape; });
    if (found != nullptr) return *found;
  }
  if (const Value* found = random.OneIn(3) ? Find(suits) : nullptr) {
    return found->MovedTo(Fit(found->id, shape));
  }
  return random.OneIn(2) ? Constant(type, shape) : Input(type, shape);
}

Value Draft::Beside(const Value& x, ValueType type, bool exact) {
  Shape shape = b.shape(x.id);
  if (random.OneIn(2)) {
    for (int64_t& extent : shape) extent = random.OneIn(2) ? 1 : extent;
    shape.erase(shape.begin(), shape.begin() + random.Between(0, std::ssize(shape)));
  }
  return Shaped(type, shape, exact);
}

Value Draft::Input(ValueType type, const Shape& shape) {
  using enum DataType;
  DataType port = kBool;
  if (type == ValueType::kInt) port = random.Among({kInt32, kInt32, kInt64, kInt8, kUint8});
  if (type == ValueType::kFloat)
    port = random.OneIn(8) ? random.Among({kFloat16, kFloat64}) : kFloat32;
  const Value input = {Cast(b, b.Input(absl::StrCat("in", ports_++), port, shape), type)};
  entries_.push_back({input, true});
  return input;
}

Value Draft::Constant(ValueType type, const Shape& shape) {
  if (random.OneIn(8)) return {b.Filled(random.Among({0, 1}), type, shape)};
  const DataType host = type == ValueType::kBool ? DataType::kBool : HostTypeOf(type);
  return {b.Constant(random.ExactTensor(host, shape))};
}

NodeId Draft::Weights(const Shape& shape, int64_t terms) {
  const NodeId values = b.Constant(random.ExactTensor(DataType::kFloat32, shape));
  const double size = 0.7 / std::sqrt(static_cast<double>(terms));
  const int64_t kind = ElementCount(shape) % 7;
  if (shape.size() < 2 || kind > 3 || !b.ok()) return Mul(b, values, size);

  // The rest are quantised, by channel or in blocks along one of the last two axes.
  const NodeId codes =
      b.Constant(Convert(*b.ConstantValue(Mul(b, values, 16)), DataType::kInt8).value());
  Ints block = shape;
  block.back() = kind == 3 ? 6 : 1;
  if (kind == 2) block.end()[-2] = 8;
  const Shape grid = BlockGrid(shape, block);
  std::vector<float> scales(ElementCount(grid));
  for (size_t i = 0; i < scales.size(); ++i) {
    scales[i] = static_cast<float>(size / static_cast<double>(16 + i % 3));
  }
  return b.Dequantize(codes, b.Floats(scales, grid), b.Scalar(kind == 1 ? 1 : 0), block);
}

NodeId Draft::PerChannel(NodeId x) { return Weights({b.extent(x, -1)}, 1); }

void Draft::Keep(Value value) {
  if (b.rank(value.id) > kMaxModelRank) value.id = b.Reshape(value.id, {-1});
  const Shape shape = CutDown(b.shape(value.id), kMostKeptElements);
  value.id = b.Slice(value.id, Ints(shape.size(), 0), Ints(shape.size(), 1), shape);
  if (b.type(value.id) != ValueType::kFloat) {
    value = {value.id};
  } else if (value.size > kLargestSize) {
    value = value.exact ? Value{Clamp(b, value.id, -4, 4), true, 4}
                        : Value{Mul(b, value.id, 4 / value.size), false, 4};
  }
  entries_.push_back({value, false, random.OneIn(6)});
}

void Draft::AddOutput(NodeId x) {
  using enum DataType;
  DataType port = kBool;
  if (b.type(x) == ValueType::kInt) port = random.Among({kInt32, kInt32, kInt64, kInt8, kUint16});
  if (b.type(x) == ValueType::kFloat)
    port = random.OneIn(8) ? random.Among({kFloat16, kFloat64}) : kFloat32;
  b.Output(absl::StrCat("out", ports_++), port, Cast(b, x, port));
}

absl::StatusOr<Graph> Draft::Finish() && {
  entries_.back().is_output = true;
  for (const Entry& entry : entries_) {
    if (entry.is_output || !entry.is_read) AddOutput(entry.value.id);
  }
  return std::move(b).Finish();
}

}  // namespace kiln
