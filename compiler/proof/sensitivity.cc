#include "compiler/proof/sensitivity.h"

#include <algorithm>
#include <cmath>

#include "plan_format/plan/seeded_values.h"

namespace kiln {
namespace {

// 64 roundings of a float, as a long sum or a driver's function gathers; and one of a half.
constexpr float kFloatNoise = 0x1p-18F;
constexpr float kHalfNoise = 0x1p-11F;
// Masks are made of larger numbers, which swallow what is added to them on every device alike.
constexpr float kLargestPerturbed = 1e30F;

// A device may be off by so many times the most that noise did.
constexpr double kMargin = 4;
// OpenGL ES allows sin and cos an absolute error of 2^-11, which no relative noise imitates.
constexpr OutputTolerance kLeastTolerance = {.with_floats = 5e-4, .with_halves = 2e-2};
// A plan that halves put further off than this is of no use, whatever the cause. The conservative
// plan takes its place.
constexpr double kMostForHalves = 5e-2;

bool IsExact(ScalarOp op) {
  using enum ScalarOp;
  return std::ranges::count(
             std::array{kNeg, kAbs, kSign, kFloor, kCeil, kRound, kMin, kMax, kSelect}, op) > 0;
}

}  // namespace

std::vector<RoundingNoise> RoundingNoise::Runs(int count) {
  std::vector<RoundingNoise> runs;
  for (int run = 0; run < count; ++run) {
    // In pairs of opposite signs, so that one of the two crosses any step that lies near a value.
    runs.push_back({/*is_of_halves=*/false, static_cast<uint64_t>(run / 2),
                    run % 2 == 0 ? kFloatNoise : -kFloatNoise});
  }
  for (int run = 0; run < count; ++run) {
    runs.push_back({/*is_of_halves=*/true, static_cast<uint64_t>(count + run), kHalfNoise});
  }
  return runs;
}

float RoundingNoise::Perturb(float value, NodeId node, int64_t position) const {
  if (!(std::fabs(value) < kLargestPerturbed)) return value;
  const uint64_t bits = SeededBits(seed_ << 32 | static_cast<uint32_t>(node.index), position);
  return value + value * amplitude_ * (static_cast<float>(bits & 2) - 1);
}

bool Rounds(const Node& node) {
  if (node.type != ValueType::kFloat) return false;
  if (const auto* map = node.As<op::Map>()) return !IsExact(map->op);
  if (const auto* reduce = node.As<op::Reduce>()) return !IsExact(reduce->op);
  if (const auto* pool = node.As<op::Pool>()) return !IsExact(pool->op);
  return node.Is<op::Conv, op::MatMul, op::Scan, op::Dequantize>();
}

std::vector<bool> FindInexactNodes(const Graph& graph) {
  std::vector<std::vector<int>> followers(graph.size());
  std::vector<int> pending;
  for (int i = 0; i < graph.size(); ++i) {
    const Node& node = graph.nodes()[i];
    if (node.Is<op::LoopEnd>()) {
      for (size_t k = 0; k < node.operands.size(); k += 2) {
        followers[node.operands[k + 1].index].push_back(node.operands[k].index);
      }
      continue;
    }
    for (const NodeId operand : node.operands) followers[operand.index].push_back(i);
    if (IsFloat(HostTypeOf(node.type)) && !node.Is<op::Constant, op::Dequantize>()) {
      pending.push_back(i);
    }
  }
  std::vector<bool> is_inexact(graph.size());
  while (!pending.empty()) {
    const int i = pending.back();
    pending.pop_back();
    if (is_inexact[i]) continue;
    is_inexact[i] = true;
    pending.insert(pending.end(), followers[i].begin(), followers[i].end());
  }
  return is_inexact;
}

bool IsJudgedBySize(DataType type) {
  return IsFloat(type) || type == DataType::kInt8 || type == DataType::kUint8;
}

void SetLeastTolerance(DataType type, bool is_inexact, ExpectedOutput& expected) {
  if (IsFloat(type) || (is_inexact && IsJudgedBySize(type))) {
    expected.tolerance = kLeastTolerance;
  } else {
    expected.tolerance =
        is_inexact ? OutputTolerance{kShareOfTies, kMostForHalves} : OutputTolerance{};
  }
}

void AllowFor(const RoundingNoise& noise, const Tensor& output, ExpectedOutput& expected) {
  size_t kept = 0;
  for (size_t i = 0; i < expected.values.size(); ++i) {
    if (!AreOfOneKind(expected.values[i], ElementOf(output, expected.positions[i]))) continue;
    expected.positions[kept] = expected.positions[i];
    expected.values[kept++] = expected.values[i];
  }
  expected.positions.resize(kept);
  expected.values.resize(kept);
  if (expected.totals && expected.totals->non_finite_count != TotalsOf(output).non_finite_count)
    expected.totals.reset();

  const double allowed = kMargin * ErrorOf(expected, output);
  auto& [with_floats, with_halves] = expected.tolerance;
  if (!noise.is_of_halves()) with_floats = std::max(with_floats, allowed);
  with_halves = std::max({with_halves, with_floats, std::min(allowed, kMostForHalves)});
}

}  // namespace kiln
