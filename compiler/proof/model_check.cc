#include "compiler/proof/model_check.h"

#include <algorithm>
#include <cmath>

#include "compiler/graph/interpreter.h"
#include "compiler/graph/loops.h"
#include "compiler/proof/check_inputs.h"
#include "compiler/proof/layouts.h"
#include "compiler/proof/sensitivity.h"
#include "compiler/proof/work.h"
#include "plan_format/plan/self_check.h"
#include "plan_format/support/half.h"
#include "plan_format/support/status_macros.h"

namespace kiln {
namespace {

constexpr uint64_t kSamplesPerOutput = 512;
// A model of less work gets twice as many runs with noise.
constexpr double kLittleWork = 1e9;

// Counts, masks, quantised values and weights that were stored as halves are the same everywhere.
bool AreExact(std::span<const float> values, const RoundingNoise& noise) {
  return std::ranges::all_of(values, [&](float value) {
    const bool is_whole = std::fabs(value) < 0x1p22F && value == std::trunc(value);
    return (is_whole && !noise.is_of_halves()) || HalfToFloat(FloatToHalf(value)) == value;
  });
}

// Weights are rounded as scales are folded into them, or as they are stored. Their errors do not
// average out over the pixels, as those of intermediates do.
bool MayBeRounded(const Node& node, const RoundingNoise& noise) {
  if (node.type != ValueType::kFloat) return false;
  if (node.Is<op::Constant>()) return node.rank() > 1 && ElementCount(node.shape) > 1;
  return Rounds(node) || (node.Is<op::Input>() && noise.is_of_halves());
}

// From a caller's inputs to a caller's outputs.
absl::StatusOr<std::vector<Tensor>> Interpret(const Graph& graph, const PortForms& forms,
                                              std::span<const Tensor> inputs,
                                              const Interpreter::Observer& observer = {}) {
  KILN_ASSIGN_OR_RETURN(const std::vector<Tensor> dense, ToGraphInputs(graph, forms, inputs));
  KILN_ASSIGN_OR_RETURN(std::vector<Tensor> outputs, Interpreter(graph).Run(dense, observer));
  for (size_t i = 0; i < outputs.size(); ++i) {
    outputs[i] = LayOut(outputs[i], forms.outputs[i].layout);
  }
  return outputs;
}

Interpreter::Observer Adding(const Graph& graph, const RoundingNoise& noise) {
  return [&graph, noise](const Node& node, Tensor& value) {
    const NodeId id = {static_cast<int32_t>(&node - graph.nodes().data())};
    if (!MayBeRounded(node, noise)) return;
    const std::span<float> elements = value.As<float>();
    if (AreExact(elements, noise)) return;
    for (int64_t i = 0; i < std::ssize(elements); ++i) {
      elements[i] = noise.Perturb(elements[i], id, i);
    }
  };
}

// Whether floats decide an index or a verdict, as in ArgMax, TopK or sampling at computed points.
bool ChoosesByFloats(const Graph& graph) {
  const std::vector<bool> is_inexact = FindInexactNodes(graph);
  const auto picks = [&](const Node& node) {
    return node.Is<op::Gather>() && is_inexact[node.operands[1].index];
  };
  const auto is_choice = [&](const Port& port) {
    return !IsJudgedBySize(port.type) && is_inexact[port.node.index];
  };
  return std::ranges::any_of(graph.nodes(), picks) ||
         std::ranges::any_of(graph.outputs(), is_choice);
}

}  // namespace

bool SuitsModelCheck(const Graph& graph, const PortForms& forms, Precision precision) {
  // One run would show only one of the sizes, and nothing of what a cache keeps.
  if (!graph.dimensions().list.empty() || HasCaches(graph)) return false;
  // Seeded inputs give a detector boxes that all but tie, and one other pick changes all the rest.
  const auto suppresses = [](const Node& node) { return node.Is<op::Suppress>(); };
  if (std::ranges::any_of(graph.nodes(), suppresses)) return false;
  // Seeded inputs could keep such a loop going to its limit, at every load.
  if (HasConditionalLoop(graph)) return false;
  return IsCheapToInterpret(graph) && (precision == Precision::kF32 || !ChoosesByFloats(graph)) &&
         (!graph.checks() || ChooseCheckInputs(graph, forms).ok());
}

absl::StatusOr<std::string> BuildModelCheck(const Graph& graph, const PortForms& forms) {
  KILN_ASSIGN_OR_RETURN(std::vector<Tensor> inputs, ChooseCheckInputs(graph, forms));
  KILN_ASSIGN_OR_RETURN(const std::vector<Tensor> outputs, Interpret(graph, forms, inputs));
  const std::vector<bool> is_inexact = FindInexactNodes(graph);
  std::vector<ExpectedOutput> expected;
  for (size_t i = 0; i < outputs.size(); ++i) {
    SetLeastTolerance(outputs[i].type, is_inexact[graph.outputs()[i].node.index],
                      expected.emplace_back(Summarize(outputs[i], kSamplesPerOutput)));
  }
  for (const RoundingNoise& noise :
       RoundingNoise::Runs(InterpreterWork(graph) < kLittleWork ? 4 : 2)) {
    const auto is_moved = [&](const Node& node) { return MayBeRounded(node, noise); };
    if (std::ranges::none_of(graph.nodes(), is_moved)) continue;
    // Noise may push a computed index outside its axis. Such a run shows nothing.
    const absl::StatusOr<std::vector<Tensor>> noisy =
        Interpret(graph, forms, inputs, Adding(graph, noise));
    if (!noisy.ok()) continue;
    for (size_t i = 0; i < expected.size(); ++i) AllowFor(noise, (*noisy)[i], expected[i]);
  }
  // A device can make those itself.
  KILN_ASSIGN_OR_RETURN(const std::vector<Tensor> seeded,
                        SeededInputs(DefineInputs(graph, forms), /*least_float=*/0));
  if (inputs == seeded) inputs.clear();
  return EncodeMeasuredCheck(inputs, expected);
}

absl::Status JudgeInterpreter(const Graph& graph, const PortForms& forms, std::string_view check) {
  const Plan plan = {.precision = Precision::kF32, .inputs = DefineInputs(graph, forms)};
  KILN_ASSIGN_OR_RETURN(const std::vector<Tensor> inputs, SelfCheckInputs(check, plan));
  KILN_ASSIGN_OR_RETURN(const std::vector<Tensor> outputs, Interpret(graph, forms, inputs));
  return JudgeSelfCheck(check, plan, outputs);
}

}  // namespace kiln
