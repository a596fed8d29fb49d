#include "compiler/lowering/recurrence.h"

#include <algorithm>
#include <utility>

#include "compiler/lowering/math.h"
#include "compiler/lowering/movement.h"

namespace kiln {
namespace {

// Each pass ends with a launch that carries the states over. Several steps share it, and those of a
// small layer run as one chain.
constexpr int64_t kStepsPerPass = 4;

// The outputs of `count` steps, in the order that they are taken. The first is step `start` +
// `first`.
std::vector<NodeId> TakeSteps(GraphBuilder& b, Sweep& sweep, int64_t steps, NodeId start,
                              int64_t first, int64_t count) {
  std::vector<NodeId> outputs;
  for (int64_t i = first; i < first + count && b.ok(); ++i) {
    const NodeId time = sweep.is_backward ? Sub(b, static_cast<double>(steps - 1 - i), start)
                                          : Add(b, start, static_cast<double>(i));
    outputs.push_back(sweep.step(time, sweep.states));
  }
  return outputs;
}

std::vector<NodeId> StatesOf(const std::vector<Sweep>& sweeps) {
  std::vector<NodeId> states;
  for (const Sweep& sweep : sweeps) {
    states.insert(states.end(), sweep.states.begin(), sweep.states.end());
  }
  return states;
}

void SetStates(std::vector<Sweep>& sweeps, const std::vector<NodeId>& states) {
  auto next = states.begin();
  for (Sweep& sweep : sweeps) {
    for (NodeId& state : sweep.states) state = *next++;
  }
}

// The whole passes. Returns each sweep's outputs as [passes, kStepsPerPass, ...].
std::vector<NodeId> LoopOverSteps(GraphBuilder& b, std::vector<Sweep>& sweeps, int64_t steps) {
  const auto body = [&](NodeId pass, const std::vector<NodeId>& states) {
    SetStates(sweeps, states);
    const NodeId start = Mul(b, pass, kStepsPerPass);
    PassValues values;
    for (Sweep& sweep : sweeps) {
      values.collected.push_back(Stack(b, TakeSteps(b, sweep, steps, start, 0, kStepsPerPass), 0));
    }
    values.next = StatesOf(sweeps);
    return values;
  };
  const LoopResults results =
      b.Loop(steps / kStepsPerPass, b.Scalar(1, ValueType::kBool), StatesOf(sweeps), body);
  SetStates(sweeps, results.finals);
  return results.collected;
}

}  // namespace

NodeId TakeAt(GraphBuilder& b, NodeId x, int64_t axis, NodeId position) {
  const std::optional<double> known = SoleValue(b.node(position));
  return known ? Take(b, x, axis, static_cast<int64_t>(*known)) : b.Gather(x, position, axis);
}

std::vector<NodeId> RunSweeps(GraphBuilder& b, std::vector<Sweep>& sweeps, int64_t steps,
                              int64_t axis) {
  const NodeId zero = b.Scalar(0, ValueType::kInt);
  std::vector<NodeId> sequences;
  if (steps <= kFewPasses) {
    for (Sweep& sweep : sweeps) {
      std::vector<NodeId> outputs = TakeSteps(b, sweep, steps, zero, 0, steps);
      if (sweep.is_backward) std::ranges::reverse(outputs);
      sequences.push_back(Stack(b, std::move(outputs), axis));
    }
    return sequences;
  }
  sequences = LoopOverSteps(b, sweeps, steps);
  const int64_t left = steps % kStepsPerPass;
  for (size_t i = 0; i < sweeps.size() && b.ok(); ++i) {
    Shape shape = b.shape(sequences[i]);
    shape.erase(shape.begin());
    shape[0] = steps - left;
    std::vector parts = {b.Reshape(sequences[i], shape)};
    for (const NodeId output : TakeSteps(b, sweeps[i], steps, zero, steps - left, left)) {
      parts.push_back(Unsqueeze(b, output, {0}));
    }
    const NodeId taken = b.Concat(std::move(parts), 0);
    sequences[i] = MoveAxis(b, sweeps[i].is_backward ? Reverse(b, taken, {0}) : taken, 0, axis);
  }
  return sequences;
}

}  // namespace kiln
