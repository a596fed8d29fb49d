#include "tests/random_graphs/reference.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "compiler/graph/interpreter.h"
#include "plan_format/plan/agreement.h"
#include "plan_format/plan/expected_output.h"
#include "plan_format/support/status_macros.h"
#include "tests/random_graphs/random.h"

namespace kiln {
namespace {

// Rounding to an output's own type can turn any error into a unit in its last place.
constexpr double kLastPlaceOfHalf = 0x1p-10;

absl::Status Compare(const Tensor& actual, const Tensor& expected, double tolerance) {
  if (TotalsOf(expected).non_finite_count > 0)
    return absl::InternalError("the interpreter's result is not finite");
  if (expected.type == DataType::kFloat16) tolerance += kLastPlaceOfHalf;
  return CheckAgreement(expected, actual,
                        {.absolute = tolerance * std::max(MagnitudesOf(expected).largest, 1.0)});
}

}  // namespace

absl::StatusOr<Reference> Reference::Create(const Graph& graph) {
  Reference reference;
  // The third run shows a value that passed through two states.
  reference.runs_.resize(graph.states().empty() ? 2 : 3);
  Interpreter interpreter(graph);
  Random random(1);
  for (Run& run : reference.runs_) {
    for (const Port& port : graph.inputs()) {
      run.inputs.push_back(random.ExactTensor(port.type, graph[port.node].shape));
    }
    KILN_ASSIGN_OR_RETURN(run.outputs, interpreter.Run(run.inputs));
  }
  return reference;
}

absl::Status Reference::Check(const Runner& run, double tolerance) const {
  for (size_t i = 0; i < runs_.size(); ++i) {
    const std::vector<Tensor>& expected = runs_[i].outputs;
    KILN_ASSIGN_OR_RETURN(const std::vector<Tensor> actual, run(runs_[i].inputs));
    if (actual.size() != expected.size()) return absl::InternalError("the outputs' count differs");
    for (size_t output = 0; output < expected.size(); ++output) {
      KILN_RETURN_IF_ERROR(Annotate(Compare(actual[output], expected[output], tolerance),
                                    absl::StrCat("run ", i, ", output ", output)));
    }
  }
  return absl::OkStatus();
}

}  // namespace kiln
