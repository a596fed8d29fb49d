// Calls of subgraphs, and resource variables. Keras writes its recurrent layers with these.

#include "absl/strings/str_cat.h"
#include "compiler/import/tflite/operator.h"

namespace kiln::tflite {
namespace {

constexpr int kMaxPasses = 4096;

// False after an error.
bool Holds(GraphBuilder& b, NodeId condition) {
  return b.ConstantInts(b.Reshape(condition, {}), "the condition") == Ints{1};
}

// The loop is unrolled, so its condition must follow from constants and shapes.
Outputs While(GraphBuilder& b, const Operator& op) {
  Outputs values = op.Inputs();
  for (int pass = 0; pass <= kMaxPasses; ++pass) {
    const Outputs condition = op.Call(0, values);
    if (condition.size() != 1) return {b.Fail("the condition must be a single output")};
    if (!Holds(b, condition[0])) return values;
    values = op.Call(1, values);
  }
  return {b.Fail(absl::StrCat("the loop is over the limit of ", kMaxPasses, " passes"),
                 absl::StatusCode::kResourceExhausted)};
}

Outputs If(GraphBuilder& b, const Operator& op) {
  const bool holds = Holds(b, op.Input(0));
  if (!b.ok()) return {};
  const std::vector<NodeId> inputs = op.Inputs();
  return op.Call(holds ? 0 : 1, {inputs.begin() + 1, inputs.end()});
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
