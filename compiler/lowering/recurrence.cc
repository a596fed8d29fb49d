#include "compiler/lowering/recurrence.h"

#include <algorithm>
#include <utility>

#include "compiler/lowering/math.h"
#include "compiler/lowering/movement.h"

namespace kiln {
namespace {

// The output of the step with that number.
NodeId TakeStep(GraphBuilder& b, Sweep& sweep, int64_t steps, NodeId number) {
  const NodeId time = sweep.is_backward ? Sub(b, static_cast<double>(steps - 1), number) : number;
  return sweep.step(time, sweep.states);
}

NodeId UnrollSweep(GraphBuilder& b, Sweep& sweep, int64_t steps, int64_t axis) {
  std::vector<NodeId> outputs;
  for (int64_t i = 0; i < steps && b.ok(); ++i) {
    outputs.push_back(TakeStep(b, sweep, steps, b.Integers({i}, {})));
  }
  if (sweep.is_backward) std::ranges::reverse(outputs);
  return Stack(b, std::move(outputs), axis);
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

}  // namespace

NodeId TakeAt(GraphBuilder& b, NodeId x, int64_t axis, NodeId position) {
  const std::optional<double> known = SoleValue(b.node(position));
  return known ? Take(b, x, axis, static_cast<int64_t>(*known)) : b.Gather(x, position, axis);
}

bool IsRowOf(const GraphBuilder& b, NodeId row, NodeId x) {
  Shape shape = b.shape(x);
  if (shape.empty()) return false;
  shape[0] = 1;
  return b.shape(row) == shape;
}

NodeId ReplaceRow(GraphBuilder& b, NodeId x, NodeId position, NodeId row) {
  const NodeId rows = Iota(b, b.extent(x, 0), 0, b.rank(x));
  return Select(b, Equal(b, rows, b.Reshape(Cast(b, position, ValueType::kInt), {})), row, x);
}

std::vector<NodeId> RunSweeps(GraphBuilder& b, std::vector<Sweep>& sweeps, int64_t steps,
                              int64_t axis) {
  std::vector<NodeId> sequences;
  if (steps <= kFewPasses) {
    for (Sweep& sweep : sweeps) sequences.push_back(UnrollSweep(b, sweep, steps, axis));
    return sequences;
  }
  const auto body = [&](NodeId pass, const std::vector<NodeId>& states) {
    SetStates(sweeps, states);
    PassValues values;
    for (Sweep& sweep : sweeps) values.collected.push_back(TakeStep(b, sweep, steps, pass));
    values.next = StatesOf(sweeps);
    return values;
  };
  const LoopResults results = b.Loop(steps, b.Scalar(1, ValueType::kBool), StatesOf(sweeps), body);
  SetStates(sweeps, results.finals);
  for (size_t i = 0; i < sweeps.size(); ++i) {
    const NodeId taken = results.collected[i];
    sequences.push_back(
        MoveAxis(b, sweeps[i].is_backward ? Reverse(b, taken, {0}) : taken, 0, axis));
  }
  return sequences;
}

}  // namespace kiln
