// Calls of subgraphs, and resource variables. Keras writes its recurrent layers with these.

#include "compiler/import/control_flow.h"
#include "compiler/import/tflite/operator.h"
#include "compiler/lowering/math.h"

namespace kiln::tflite {
namespace {

// False after an error.
bool Holds(GraphBuilder& b, NodeId condition) {
  return b.ConstantInts(b.Reshape(condition, {}), "the condition") == Ints{1};
}

// The loop is unrolled, so its condition must follow from constants and shapes.
Outputs While(GraphBuilder& b, const Operator& op) {
  Outputs values = op.Inputs();
  for (int64_t passes = 0; CheckPasses(b, passes); ++passes) {
    const Outputs condition = op.Call(0, values);
    if (condition.size() != 1) return {b.Fail("the condition must be a single output")};
    if (!Holds(b, condition[0])) return values;
    values = op.Call(1, values);
  }
  return {};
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
