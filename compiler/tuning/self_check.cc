#include "compiler/tuning/self_check.h"

#include <map>

#include "compiler/import/import.h"
#include "compiler/proof/model_check.h"
#include "compiler/proof/work.h"
#include "compiler/tuning/request.h"
#include "plan_format/plan/self_check.h"
#include "plan_format/support/status_macros.h"

namespace kiln {
namespace {

struct FormattedGraph {
  Graph graph;
  PortForms forms;
};

// The result is valid as long as `model`.
absl::StatusOr<FormattedGraph> Import(std::string_view model, const EntryPointRequest& request) {
  KILN_ASSIGN_OR_RETURN(Graph graph, ImportEntryPoint({nullptr, model}, request));
  const InferenceOptions& options = request.options.inference;
  const Backend backend = BackendOf(options).value_or(Backend::kOpenCl);
  KILN_ASSIGN_OR_RETURN(PortForms forms, ApplyIoFormats(options, backend, graph));
  return FormattedGraph{std::move(graph), std::move(forms)};
}

}  // namespace

Digest SelfCheckKey(const Digest& model, const PlanOptions& options) {
  return Digest::OfFields({model.Hex(), CanonicalForm(OptionsOfResults(options))});
}

absl::StatusOr<bool> CanInterpretWhole(std::string_view model, const PlanOptions& options) {
  KILN_ASSIGN_OR_RETURN(const auto requests,
                        ListEntryPointRequests(model, CompileOptionsOf(options)));
  for (const EntryPointRequest& request : requests) {
    const absl::StatusOr<FormattedGraph> imported = Import(model, request);
    if (request.is_required) KILN_RETURN_IF_ERROR(imported.status());
    if (imported.ok() &&
        !SuitsModelCheck(imported->graph, imported->forms, PrecisionOf(options.inference))) {
      return false;
    }
  }
  return true;
}

absl::StatusOr<std::string> ComputeSelfCheck(std::string_view model, const PlanOptions& options) {
  KILN_ASSIGN_OR_RETURN(const auto requests,
                        ListEntryPointRequests(model, CompileOptionsOf(options)));
  std::string first = EncodeMeasuredCheck({}, {});
  std::map<std::string, std::string> others;
  for (const EntryPointRequest& request : requests) {
    const bool is_first = &request == requests.data();
    const absl::StatusOr<FormattedGraph> imported = Import(model, request);
    if (!imported.ok() && !request.is_required) continue;
    KILN_RETURN_IF_ERROR(imported.status());
    absl::StatusOr<std::string> check = BuildModelCheck(imported->graph, imported->forms);
    // A device does not run a later entry point that has no check.
    if (!check.ok() && !request.is_required && !is_first) continue;
    KILN_ASSIGN_OR_RETURN((is_first ? first : others[request.signature.name]), std::move(check));
  }
  return JoinSelfChecks(first, others);
}

absl::Status JudgeGivenCheck(std::string_view model, const PlanOptions& options,
                             std::string_view check) {
  KILN_ASSIGN_OR_RETURN(const auto requests,
                        ListEntryPointRequests(model, CompileOptionsOf(options)));
  KILN_ASSIGN_OR_RETURN(const FormattedGraph imported, Import(model, requests.front()));
  if (!IsCheapToInterpret(imported.graph)) return absl::OkStatus();
  return JudgeInterpreter(imported.graph, imported.forms, check);
}

}  // namespace kiln
