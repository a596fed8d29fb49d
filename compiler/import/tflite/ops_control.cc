// Calls of subgraphs, and resource variables. Keras writes its recurrent layers with these.

#include <algorithm>

#include "compiler/import/control_flow.h"
#include "compiler/import/tflite/operator.h"
#include "compiler/lowering/math.h"

namespace kiln::tflite {
namespace {

// False after an error.
bool Holds(GraphBuilder& b, NodeId condition) {
  return b.ConstantInts(b.Reshape(condition, {}), "the condition") == Ints{1};
}

NodeId WhileCondition(GraphBuilder& b, const Operator& op, const Outputs& values) {
  const Outputs condition = op.Call(0, values);
  if (condition.size() != 1) return b.Fail("the condition must be a single output");
  return b.Reshape(condition[0], {});
}

Outputs While(GraphBuilder& b, const Operator& op) {
  const Outputs initial = op.Inputs();
  Outputs values;
  const auto unroll = [&](PassGate has_pass) {
    const auto is_constant = [&](NodeId value) { return b.IsConstant(value); };
    values = initial;
    for (int64_t pass = 0;
         has_pass(pass, WhileCondition(b, op, values), std::ranges::all_of(values, is_constant));
         ++pass) {
      values = op.Call(1, values);
    }
  };
  const auto body = [&](NodeId /*pass*/, const Outputs& carried) {
    const Outputs next = op.Call(1, carried);
    return PassValues{.next = next, .goes_on = WhileCondition(b, op, next)};
  };
  UnrollOrRoll(b, unroll, [&] {
    values = RollLoop(b, std::nullopt, WhileCondition(b, op, initial), initial, body).finals;
  });
  return values;
}

// A condition that is known takes one branch. Otherwise both run and the results are selected.
Outputs If(GraphBuilder& b, const Operator& op) {
  const NodeId condition = b.Reshape(op.Input(0), {});
  if (!b.ok()) return {};
  std::vector<NodeId> arguments = op.Inputs();
  arguments.erase(arguments.begin());
  if (b.IsConstant(condition)) return op.Call(Holds(b, condition) ? 0 : 1, arguments);

  Outputs results = op.CallIf(condition, 0, arguments);
  const Outputs others = op.CallIf(Not(b, condition), 1, arguments);
  if (results.size() != others.size()) return {b.Fail("the branches must have the same outputs")};
  for (size_t i = 0; i < results.size(); ++i) {
    results[i] = SelectBranch(b, condition, results[i], others[i]);
  }
  return results;
}

// A named operation that brings its own definition.
Outputs Composite(GraphBuilder& /*b*/, const Operator& op) { return op.Call(0, op.Inputs()); }

Outputs CallOnce(GraphBuilder& /*b*/, const Operator& op) {
  op.resources().Initialize(op.callees(), [&] { op.Call(0, {}); });
  return {};
}

Outputs VarHandle(GraphBuilder& /*b*/, const Operator& op) {
  const auto& options = op.Options<fb::VarHandleOptions>();
  return {op.resources().Handle({Bytes(options.container()), Bytes(options.name())})};
}

Outputs ReadVariable(GraphBuilder& /*b*/, const Operator& op) {
  return {op.resources().Read(op.Input(0), op.DeclaredOutput())};
}

Outputs AssignVariable(GraphBuilder& /*b*/, const Operator& op) {
  op.resources().Assign(op.Input(0), op.Input(1));
  return {};
}

constexpr OperatorRule kControlRules[] = {
    {"ASSIGN_VARIABLE", AssignVariable, Results::kNone},
    {"CALL_ONCE", CallOnce, Results::kNone},
    {"IF", If, Results::kMoved},
    {"READ_VARIABLE", ReadVariable, Results::kMoved},
    {"STABLEHLO_COMPOSITE", Composite, Results::kMoved},
    {"VAR_HANDLE", VarHandle},
    {"WHILE", While, Results::kMoved},
};

}  // namespace

std::span<const OperatorRule> ControlRules() { return kControlRules; }

}  // namespace kiln::tflite
