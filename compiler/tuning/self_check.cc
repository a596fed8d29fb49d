#include "compiler/tuning/self_check.h"

#include "compiler/import/import.h"
#include "compiler/proof/model_check.h"
#include "compiler/proof/work.h"
#include "plan_format/support/status_macros.h"

namespace kiln {
namespace {

struct FormattedGraph {
  Graph graph;
  PortForms forms;
};

absl::StatusOr<FormattedGraph> Import(std::string_view model, const PlanOptions& options) {
  KILN_ASSIGN_OR_RETURN(Graph graph, ImportModel(model, {options.input_shapes, options.outputs}));
  const Backend backend = BackendOf(options.inference).value_or(Backend::kOpenCl);
  KILN_ASSIGN_OR_RETURN(PortForms forms, ApplyIoFormats(options.inference, backend, graph));
  return FormattedGraph{std::move(graph), std::move(forms)};
}

}  // namespace

Digest SelfCheckKey(const Digest& model, const PlanOptions& options) {
  return Digest::OfFields({model.Hex(), CanonicalForm(OptionsOfResults(options))});
}

absl::StatusOr<bool> CanInterpretWhole(std::string_view model, const PlanOptions& options) {
  KILN_ASSIGN_OR_RETURN(const FormattedGraph imported, Import(model, options));
  return SuitsModelCheck(imported.graph, imported.forms, PrecisionOf(options.inference));
}

absl::StatusOr<std::string> ComputeSelfCheck(std::string_view model, const PlanOptions& options) {
  KILN_ASSIGN_OR_RETURN(const FormattedGraph imported, Import(model, options));
  return BuildModelCheck(imported.graph, imported.forms);
}

absl::StatusOr<std::string> ComputeKernelCheck(const Compilation& compilation,
                                               const TuningRecords& records) {
  return compilation.BuildKernelCheck(records);
}

absl::Status JudgeGivenCheck(std::string_view model, const PlanOptions& options,
                             std::string_view check) {
  KILN_ASSIGN_OR_RETURN(const FormattedGraph imported, Import(model, options));
  if (!IsCheapToInterpret(imported.graph)) return absl::OkStatus();
  return JudgeInterpreter(imported.graph, imported.forms, check);
}

}  // namespace kiln
