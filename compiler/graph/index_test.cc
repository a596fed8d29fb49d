#include "compiler/graph/index.h"

#include <algorithm>
#include <array>
#include <functional>
#include <random>

#include "gtest/gtest.h"

namespace kiln {
namespace {

// The values of the variables "x" and "y".
using Point = std::array<int64_t, 2>;

// Computes an index as a kernel would, where a negative dividend is undefined.
int64_t ValueAt(const Index& index, Point point) {
  using Kind = Index::Atom::Kind;
  int64_t sum = index.constant();
  for (const auto& [atom, factor] : index.terms()) {
    const int64_t operand = ValueAt(atom->operand, point);
    int64_t value = std::clamp(operand, atom->min, atom->max);
    if (atom->kind == Kind::kVariable) value = point[atom->name == "y" ? 1 : 0];
    if (atom->kind == Kind::kQuotient || atom->kind == Kind::kRemainder) {
      EXPECT_GE(operand, 0);
      value = atom->kind == Kind::kQuotient ? operand / atom->divisor : operand % atom->divisor;
    }
    sum += value * factor;
  }
  return sum;
}

// An index, beside the same arithmetic with nothing simplified.
struct Expression {
  Index index;
  std::function<int64_t(Point)> plain;
};

constexpr int64_t kLeastX = -5, kGreatestX = 11, kGreatestY = 6;

Expression Draw(std::mt19937& random, int depth) {
  if (depth == 0) {
    if (random() % 2 == 0) {
      return {Index::Variable("x", kLeastX, kGreatestX), [](Point p) { return p[0]; }};
    }
    return {Index::Variable("y", 0, kGreatestY), [](Point p) { return p[1]; }};
  }
  const Expression inner = Draw(random, depth - 1);
  const auto a = inner.plain;
  const auto n = static_cast<int64_t>(random() % 8 + 1);
  const auto remainder = [=](Point p) { return (a(p) % n + n) % n; };
  switch (random() % 6) {
    case 0:
      return {inner.index * (n - 3), [=](Point p) { return a(p) * (n - 3); }};
    case 1:
      return {inner.index - n, [=](Point p) { return a(p) - n; }};
    case 2:
      return {inner.index / n, [=](Point p) { return (a(p) - remainder(p)) / n; }};
    case 3:
      return {inner.index % n, remainder};
    case 4:
      return {Clamp(inner.index, -1, n), [=](Point p) { return std::clamp<int64_t>(a(p), -1, n); }};
    default:
      const Expression other = Draw(random, depth - 1);
      return {inner.index + other.index, [=](Point p) { return a(p) + other.plain(p); }};
  }
}

TEST(Index, SimplifyingKeepsValuesAndBounds) {
  for (int seed = 0; seed < 1000; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    const auto [index, plain] = Draw(random, 5);
    const Index recombined = index.Recombined();
    for (int64_t x = kLeastX; x <= kGreatestX; ++x) {
      for (int64_t y = 0; y <= kGreatestY; ++y) {
        const int64_t value = plain({x, y});
        ASSERT_EQ(ValueAt(index, {x, y}), value);
        ASSERT_EQ(ValueAt(recombined, {x, y}), value);
        ASSERT_TRUE(index.min() <= value && value <= index.max());
      }
    }
  }
}

TEST(Index, FlatteningUndoesUnflatteningWithoutDivisions) {
  const std::array<int64_t, 3> extents = {3, 5, 7};
  const Index x = Index::Variable("x", 0, 104);
  EXPECT_EQ(Flatten(Unflatten(x, extents), extents).Hash(), x.Hash());
}

TEST(Condition, BoundsDecideWhatTheyCan) {
  const Index x = Index::Variable("x", 0, 9);
  EXPECT_TRUE(Condition::Within(x, 10).always());
  EXPECT_TRUE(Condition::Within(x + 10, 10).never());
  EXPECT_EQ(Condition::Within(x - 1, 10).clauses().size(), 1);
  EXPECT_EQ(Condition::Within(x - 1, 8).clauses().size(), 2);
}

}  // namespace
}  // namespace kiln
