#pragma once

#include <cstdint>
#include <vector>

#include "compiler/graph/graph.h"
#include "plan_format/plan/expected_output.h"

// How far rounding can move an output. The output is computed again with noise on every value that
// a device may round differently, and a device may be a few times as far off as that is.
namespace kiln {

// The noise of one such run.
class RoundingNoise {
 public:
  // `count` runs at the level of floats, and as many at that of halves. It is even.
  static std::vector<RoundingNoise> Runs(int count);

  bool is_of_halves() const { return is_of_halves_; }
  // For the element at that position of a node's value.
  float Perturb(float value, NodeId node, int64_t position) const;

 private:
  RoundingNoise(bool is_of_halves, uint64_t seed, float amplitude)
      : is_of_halves_(is_of_halves), seed_(seed), amplitude_(amplitude) {}

  bool is_of_halves_;
  uint64_t seed_;
  float amplitude_;
};

// Whether the node gives floats that a device may round differently, even from the same operands.
bool Rounds(const Node& node);

// By node: whether it is or depends on a float that is computed, so that it need not be exact.
std::vector<bool> FindInexactNodes(const Graph& graph);

// Floats and quantised values are judged by how far off they are, and others by how many differ.
bool IsJudgedBySize(DataType type);

// Gives `expected` the least tolerance that an output of this type has.
void SetLeastTolerance(DataType type, bool is_inexact, ExpectedOutput& expected);

// Widens the tolerance to allow for what a run with that noise gave. Where that turned a number
// into a NaN or an infinity, or the reverse, either is right, so nothing is expected any more.
void AllowFor(const RoundingNoise& noise, const Tensor& output, ExpectedOutput& expected);

}  // namespace kiln
