#include "compiler/lowering/sorting.h"

#include <cmath>
#include <limits>
#include <random>

#include "compiler/graph/interpreter.h"
#include "compiler/graph/testing.h"
#include "compiler/lowering/math.h"
#include "compiler/lowering/scatter.h"
#include "plan_format/support/status_matchers.h"

namespace kiln {
namespace {

// The ints that `lower` makes of a run-time vector.
template <typename T, typename Lower>
Ints RunOn(DataType type, const std::vector<T>& values, Lower lower) {
  GraphBuilder b;
  const NodeId result = lower(b, b.Input("x", type, {std::ssize(values)}));
  b.Output("y", DataType::kInt64, result);
  Tensor input = Tensor::Zeros(type, {std::ssize(values)});
  std::ranges::copy(values, input.As<T>().begin());
  const Graph graph = std::move(b).Finish().value();
  const Tensor output = Interpreter(graph).Run({&input, 1}).value()[0];
  return {output.As<int64_t>().begin(), output.As<int64_t>().end()};
}

template <typename T>
void ExpectSorts(DataType type, const std::vector<T>& pool) {
  std::mt19937 random(1);
  const auto is_below = [](T x, T y) { return x < y || (!std::isnan(x) && std::isnan(y)); };
  for (const int length : {1, 2, 63, 64, 65, 700, 5000}) {
    std::vector<T> values(length);
    for (T& value : values) {
      value = random() % 2 == 0 ? pool[random() % pool.size()] : static_cast<T>(random() % 999);
    }
    for (const bool ascends : {true, false}) {
      Ints order(length);
      std::iota(order.begin(), order.end(), 0);
      std::ranges::stable_sort(order, [&](int64_t i, int64_t j) {
        return ascends ? is_below(values[i], values[j]) : is_below(values[j], values[i]);
      });
      order.resize(ascends ? length : 1 + random() % length);
      const auto sort = [&](GraphBuilder& b, NodeId x) {
        return SortOrder(b, x, std::ssize(order),
                         ascends ? SortDirection::kAscending : SortDirection::kDescending);
      };
      EXPECT_EQ(RunOn(type, values, sort), order) << length;
    }
  }
}

TEST(Sorting, IsStableAndTakesTheEndsOfEachType) {
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  ExpectSorts<float>(DataType::kFloat32, {NAN, -NAN, kInfinity, -kInfinity, 0, -0.0F, -1.5F});
  ExpectSorts<int32_t>(DataType::kInt32, {INT32_MIN, INT32_MAX, INT32_MIN + 1, -1});
  ExpectSorts<int64_t>(DataType::kInt64, {INT64_MIN, INT64_MAX, -1, 1LL << 31, 1LL << 32});
}

TEST(Sorting, WorkGrowsLittleFasterThanTheAxis) {
  const auto largest_node = [](int64_t length) {
    GraphBuilder b;
    const Ranked top = TopK(b, FloatInput(b, {length}), 0, 100, SortDirection::kDescending);
    const Graph graph = FinishWith(b, {top.values}).value();
    int64_t most = 0;
    for (const Node& node : graph.nodes()) most = std::max(most, ElementCount(node.shape));
    return most / length;
  };
  EXPECT_LE(largest_node(24'000), 64);
  EXPECT_LE(largest_node(4'000'000), 4);
}

TEST(Sorting, NonZeroHasItsTrueLength) {
  EXPECT_EQ(RunOn<float>(DataType::kFloat32, {0, 3, 0, NAN, -1}, NonZeroPositions),
            (Ints{1, 3, 4}));
  EXPECT_EQ(RunOn<float>(DataType::kFloat32, {0, 0}, NonZeroPositions), Ints{});
  EXPECT_EQ(RunOn<float>(DataType::kFloat32, {7}, NonZeroPositions), Ints{0});
}

TEST(Scatter, FindsAndCombinesEachRowsUpdates) {
  constexpr int kRows = 40;
  std::mt19937 random(2);
  std::vector<int32_t> targets(3000);
  Ints lasts(kRows, -1);
  Ints sums(kRows);
  for (int i = 0; i < std::ssize(targets); ++i) {
    // One row takes most, some take none, and -1 names no row.
    const int row = targets[i] = random() % 3 == 0 ? static_cast<int>(random() % 30) - 1 : 7;
    if (row < 0) continue;
    lasts[row] = i;
    sums[row] += i;
  }
  const auto find = [](GraphBuilder& b, NodeId x) { return LastWriters(b, x, kRows); };
  const auto add = [](GraphBuilder& b, NodeId x) {
    return CombineByTarget(b, ScalarOp::kAdd, x, Iota(b, b.size(x, 0), 0, 2), kRows, 0);
  };
  EXPECT_EQ(RunOn(DataType::kInt32, targets, find), lasts);
  EXPECT_EQ(RunOn(DataType::kInt32, targets, add), sums);
}

}  // namespace
}  // namespace kiln
