#include "tests/random_graphs/random_graph.h"

#include <cstdlib>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "plan_format/support/status_macros.h"
#include "tests/random_graphs/steps.h"

namespace kiln {

absl::StatusOr<Graph> RandomGraph(uint64_t seed, int steps) {
  Draft draft(seed);
  std::vector<std::vector<Step>> kinds = {MotifSteps(), ScalarSteps(), ScalarSteps(),
                                          PrimitiveSteps(), PrimitiveSteps()};
  if (seed % 2 == 1) {
    kinds = {MotifSteps(), MotifSteps(), ImageSteps(), ImageSteps(), ImageSteps()};
    draft.Keep(draft.Image(2));
  }
  for (int i = 1; i <= steps; ++i) {
    draft.b.SetOrigin(absl::StrCat("step ", i));
    const std::vector<Step>& kind = kinds[draft.random.Below(std::ssize(kinds))];
    kind[draft.random.Below(std::ssize(kind))](draft);
  }
  return std::move(draft).Finish();
}

absl::Status CheckRandomGraph(uint64_t seed, int steps,
                              const std::function<absl::Status(const Graph&)>& check) {
  const auto check_start = [&](int length) -> absl::Status {
    KILN_ASSIGN_OR_RETURN(const Graph graph, RandomGraph(seed, length));
    const absl::Status status = check(graph);
    if (status.ok()) return status;
    return {status.code(), absl::StrCat("seed ", seed, ", ", length, " steps: ", status.message(),
                                        "\n", ToString(graph))};
  };
  absl::Status whole = check_start(steps);
  for (int length = 1; !whole.ok() && length < steps; ++length) {
    KILN_RETURN_IF_ERROR(check_start(length));
  }
  return whole;
}

absl::StatusOr<Seeds> ChosenSeeds(Seeds usual) {
  const char* variable = std::getenv("KILN_SEEDS");
  if (variable == nullptr) return usual;
  const std::string text = variable;
  const size_t dash = text.find('-');
  Seeds seeds;
  if (absl::SimpleAtoi(text.substr(0, dash), &seeds.first) &&
      absl::SimpleAtoi(dash == std::string::npos ? text : text.substr(dash + 1), &seeds.last) &&
      seeds.first <= seeds.last) {
    return seeds;
  }
  return absl::InvalidArgumentError("KILN_SEEDS must be like 7 or 100-199, not " + text);
}

}  // namespace kiln
