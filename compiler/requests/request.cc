#include "compiler/requests/request.h"

#include <string>

#include "compiler/import/import.h"

namespace kiln {
namespace {

absl::Status AsRefusal(const absl::Status& status) {
  return absl::IsNotFound(status) ? absl::InvalidArgumentError(status.message()) : status;
}

}  // namespace

Digest RequestKey(const PlanQuery& query) {
  return Digest::OfFields({query.model.Hex(), DeviceClass(query.gpu), CanonicalForm(query.options),
                           kCompilerVersion, std::to_string(kPlanFormatVersion)});
}

absl::StatusOr<std::vector<DeclaredInput>> DescribeModelInputs(std::string_view model) {
  const absl::StatusOr<std::vector<ModelInput>> listed = ListModelInputs(model);
  if (!listed.ok()) return AsRefusal(listed.status());
  std::vector<DeclaredInput> inputs;
  for (const ModelInput& input : *listed) inputs.push_back({input.name, input.type, input.shape});
  return inputs;
}

CompileOptions CompileOptionsOf(const PlanOptions& options) {
  return {{options.input_shapes, options.outputs}, options.inference};
}

absl::StatusOr<Compilation> StartCompilation(std::string_view model, const PlanQuery& query) {
  absl::StatusOr<Compilation> compilation =
      Compilation::Create(model, query.gpu, CompileOptionsOf(query.options));
  if (!compilation.ok()) return AsRefusal(compilation.status());
  return compilation;
}

}  // namespace kiln
