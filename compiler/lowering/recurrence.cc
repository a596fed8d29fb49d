#include "compiler/lowering/recurrence.h"

#include <algorithm>
#include <utility>

#include "compiler/lowering/math.h"
#include "compiler/lowering/movement.h"

namespace kiln {
namespace {

// The output of the step with that number.
NodeId TakeStep(GraphBuilder& b, Sweep& sweep, const Size& steps, NodeId number) {
  const auto last = static_cast<double>(ExtentFor(steps) - 1);
  const NodeId time = sweep.is_backward ? Sub(b, last, number) : number;
  const std::vector<NodeId> before = sweep.states;
  const NodeId output = sweep.step(time, sweep.states);
  if (steps.is_constant()) return output;
  const NodeId is_live = Less(b, time, b.ValueOf(steps));
  for (size_t i = 0; i < before.size(); ++i) {
    sweep.states[i] = Select(b, is_live, sweep.states[i], before[i]);
  }
  return output;
}

NodeId UnrollSweep(GraphBuilder& b, Sweep& sweep, const Size& steps, int64_t axis) {
  std::vector<NodeId> outputs;
  for (int64_t i = 0; i < ExtentFor(steps) && b.ok(); ++i) {
    outputs.push_back(TakeStep(b, sweep, steps, b.Integers({i}, {})));
  }
  if (sweep.is_backward) std::ranges::reverse(outputs);
  return b.WithSize(Stack(b, std::move(outputs), axis), axis, steps);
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
  x = b.AtBounds(x);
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

Size StepsOf(GraphBuilder& b, NodeId sequence, int64_t axis) {
  for (int other = 0; other < b.rank(sequence); ++other) {
    if (other == axis || b.size(sequence, other).is_constant()) continue;
    b.RefuseUnknown("each extent of the input but its length");
  }
  return b.size(sequence, axis);
}

std::vector<NodeId> RunSweeps(GraphBuilder& b, std::vector<Sweep>& sweeps, const Size& steps,
                              int64_t axis) {
  std::vector<NodeId> sequences;
  if (ExtentFor(steps) <= kFewPasses) {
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
  const LoopResults results =
      b.Loop(ExtentFor(steps), b.Scalar(1, ValueType::kBool), StatesOf(sweeps), body);
  SetStates(sweeps, results.finals);
  for (size_t i = 0; i < sweeps.size(); ++i) {
    const NodeId taken = results.collected[i];
    const NodeId in_order = sweeps[i].is_backward ? Reverse(b, taken, {0}) : taken;
    sequences.push_back(b.WithSize(MoveAxis(b, in_order, 0, axis), axis, steps));
  }
  return sequences;
}

}  // namespace kiln
