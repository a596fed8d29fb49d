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

std::vector<DeclaredInput> Declared(const std::vector<ModelInput>& listed) {
  std::vector<DeclaredInput> inputs;
  inputs.reserve(listed.size());
  for (const ModelInput& input : listed) inputs.push_back({input.name, input.type, input.shape});
  return inputs;
}

}  // namespace

absl::StatusOr<std::vector<DeclaredInput>> DescribeModelInputs(std::string_view model) {
  const absl::StatusOr<std::vector<ModelInput>> listed = ListModelInputs(model);
  if (!listed.ok()) return AsRefusal(listed.status());
  return Declared(*listed);
}

absl::StatusOr<std::vector<DeclaredSignature>> DescribeModelSignatures(std::string_view model) {
  KILN_ASSIGN_OR_RETURN(const std::vector<ModelSignature> listed, ListSignatures(model));
  std::vector<DeclaredSignature> signatures;
  if (listed.size() == 1 && listed[0].name.empty()) return signatures;
  for (const ModelSignature& each : listed)
    signatures.push_back({each.name, Declared(each.inputs)});
  return signatures;
}

absl::StatusOr<std::string> DescribeSignature(std::string_view model) {
  std::string text;
  const auto add = [&](const char* noun, const std::vector<ModelInput>& ports) {
    for (const ModelInput& port : ports) {
      absl::StrAppend(&text, noun, " '", absl::CHexEscape(port.name), "' ", Name(port.type), " ",
                      ToString(port.shape), "\n");
    }
  };
  for (const auto& [noun, ports] :
       {std::pair("input", ListModelInputs(model)), std::pair("output", ListModelOutputs(model))}) {
    KILN_RETURN_IF_ERROR(AsRefusal(ports.status()));
    add(noun, *ports);
  }
  KILN_ASSIGN_OR_RETURN(const std::vector<ModelSignature> signatures, ListSignatures(model));
  for (size_t i = 0; i < signatures.size() && signatures.size() > 1; ++i) {
    absl::StrAppend(&text, "signature '", absl::CHexEscape(signatures[i].name), "'\n");
    if (i == 0) continue;
    add("input", signatures[i].inputs);
    add("output", signatures[i].outputs);
  }
  return text;
}

CompileOptions CompileOptionsOf(const PlanOptions& options) {
  return {{options.input_shapes, options.outputs}, options.inference};
}

absl::StatusOr<Compilation> StartCompilation(SharedBytes model, const PlanQuery& query) {
  absl::StatusOr<Compilation> compilation =
      Compilation::Create(std::move(model), query.gpu, CompileOptionsOf(query.options));
  if (!compilation.ok()) return AsRefusal(compilation.status());
  return compilation;
}

}  // namespace kiln
