#include "compiler/tuning/request.h"

#include <string>

#include "absl/strings/escaping.h"
#include "compiler/import/import.h"
#include "plan_format/support/status_macros.h"

namespace kiln {
namespace {

absl::Status AsRefusal(const absl::Status& status) {
  return absl::IsNotFound(status) ? absl::InvalidArgumentError(status.message()) : status;
}

}  // namespace

absl::StatusOr<std::vector<DeclaredInput>> DescribeModelInputs(std::string_view model) {
  const absl::StatusOr<std::vector<ModelInput>> listed = ListModelInputs(model);
  if (!listed.ok()) return AsRefusal(listed.status());
  std::vector<DeclaredInput> inputs;
  for (const ModelInput& input : *listed) inputs.push_back({input.name, input.type, input.shape});
  return inputs;
}

absl::StatusOr<std::string> DescribeSignature(std::string_view model) {
  std::string text;
  for (const auto& [noun, ports] :
       {std::pair("input", ListModelInputs(model)), std::pair("output", ListModelOutputs(model))}) {
    KILN_RETURN_IF_ERROR(AsRefusal(ports.status()));
    for (const ModelInput& port : *ports) {
      absl::StrAppend(&text, noun, " '", absl::CHexEscape(port.name), "' ", Name(port.type), " ",
                      ToString(port.shape), "\n");
    }
  }
  return text;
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
