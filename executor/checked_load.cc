#include "executor/checked_load.h"

#include <algorithm>
#include <vector>

#include "executor/kernel_check.h"
#include "plan_format/plan/entry_points.h"
#include "plan_format/plan/kernel_check.h"
#include "plan_format/plan/self_check.h"
#include "plan_format/support/status_macros.h"

namespace kiln {
namespace {

absl::Status RunSelfCheck(Model& model, const Plan& plan, std::string_view check) {
  KILN_ASSIGN_OR_RETURN(const std::vector<Tensor> inputs, SelfCheckInputs(check, plan));
  KILN_RETURN_IF_ERROR(model.Poison());
  const absl::StatusOr<std::vector<Tensor>> outputs = model.Infer(inputs);
  // The check's inputs are valid, so the plan is wrong to refuse them.
  if (absl::IsOutOfRange(outputs.status()))
    return absl::DataLossError(
        absl::StrCat("it fails the self-check: ", outputs.status().message()));
  KILN_RETURN_IF_ERROR(outputs.status());
  KILN_RETURN_IF_ERROR(JudgeSelfCheck(check, plan, *outputs));
  return model.Poison();
}

// Each starts from a state of zeros.
absl::Status RunSelfChecks(Model& first, const Plan& plan, std::string_view check) {
  if (plan.refusal.empty()) KILN_RETURN_IF_ERROR(RunSelfCheck(first, plan, check));
  for (const EntryPoint& entry : plan.other_entry_points) {
    const std::optional<std::string> own = SelfCheckOf(check, entry.name);
    const absl::StatusOr<std::unique_ptr<Model>> model = first.OpenEntryPoint(entry.name);
    if (!own || absl::IsUnimplemented(model.status())) continue;
    KILN_RETURN_IF_ERROR(model.status());
    KILN_RETURN_IF_ERROR(
        Annotate(RunSelfCheck(**model, {.precision = plan.precision, .inputs = entry.inputs}, *own),
                 "signature '" + entry.name + "'"));
  }
  return absl::OkStatus();
}

absl::Status LaunchEveryKernel(Model& first, const Plan& plan) {
  for (const EntryPoint& entry : EntryPointsOf(plan)) {
    const absl::StatusOr<std::unique_ptr<Model>> model = first.OpenEntryPoint(entry.name);
    if (absl::IsUnimplemented(model.status())) continue;
    KILN_RETURN_IF_ERROR(model.status());
    KILN_ASSIGN_OR_RETURN(const std::vector<Tensor> inputs, SeededInputs(entry.inputs, 0));
    // A run that refuses these inputs has launched every kernel all the same.
    const absl::Status ran = (*model)->Infer(inputs).status();
    if (!absl::IsOutOfRange(ran)) KILN_RETURN_IF_ERROR(ran);
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::unique_ptr<Model>> LoadAndCheck(Device& device, const Plan& plan,
                                                    const Companions& companions) {
  const std::vector<ProgramBinary> offered =
      DecodeBinaries(companions.binaries, plan, device.info())
          .value_or(std::vector<ProgramBinary>());
  const std::string_view check =
      companions.self_check.empty() ? std::string_view(plan.self_check) : companions.self_check;
  if (check.empty()) return device.LoadWith(plan, {offered});
  if (IsKernelCheck(check)) {
    KILN_RETURN_IF_ERROR(RunKernelCheck(device, JoinEntryPoints(plan), offered, check));
    return device.LoadWith(plan, {offered});
  }
  KILN_ASSIGN_OR_RETURN(std::unique_ptr<Model> model,
                        device.LoadWith(WithCpuMemory(plan), {offered}));
  KILN_RETURN_IF_ERROR(RunSelfChecks(*model, plan, check));
  if (!TakesGpuObjects(plan)) return model;
  model.reset();
  return device.LoadWith(plan, {offered});
}

absl::StatusOr<std::string> BuildBinaries(Device& device, const Plan& plan) {
  // Some drivers finish a kernel at its first launch, and put that into the binaries that follow.
  KILN_ASSIGN_OR_RETURN(std::unique_ptr<Model> model, device.Load(WithCpuMemory(plan)));
  KILN_RETURN_IF_ERROR(LaunchEveryKernel(*model, plan));
  model.reset();
  std::vector<ProgramBinary> built;
  KILN_RETURN_IF_ERROR(device.LoadWith(WithCpuMemory(plan), {.built = &built}).status());
  if (std::ranges::count(built, "", &ProgramBinary::bytes) > 0) {
    return absl::UnimplementedError("the driver gives out no binaries");
  }
  return EncodeBinaries(built, plan, device.info());
}

}  // namespace kiln
