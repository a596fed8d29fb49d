#include "client/loading/prover.h"

#include <algorithm>

#include "plan_format/plan/load_errors.h"
#include "plan_format/plan/plan_file.h"
#include "plan_format/plan/self_check.h"
#include "plan_format/support/file_lock.h"
#include "plan_format/support/status_macros.h"

namespace kiln {
namespace {

// 4, 16, 64 and so on.
uint64_t LoadsToSkip(uint32_t crashes) {
  return crashes == 0 ? 0 : uint64_t{1} << (2 * std::min(crashes, 10U));
}

// Whether it loaded the plan, which it does not if the check has been passed before.
absl::StatusOr<bool> Prove(DeviceCache& cache, const Digest& digest, const PlanFile& plan,
                           std::string_view check, std::string_view binaries, const GpuInfo& gpu,
                           LoadFunction load, AfterCrash after_crash) {
  const std::string name =
      Digest::OfFields({digest.Hex(), DriverDigest(gpu).Hex(), check, binaries}).Hex();
  const auto change = [&](auto edit) { cache.ChangeNote<notes::Proof>(name, edit).IgnoreError(); };
  // Names share these few locks. Who does not get one cannot tell a crash from a proof under way.
  const auto lock =
      FileLock::TryAcquire(cache.LockPath("proof-" + name.substr(0, 2))).value_or(nullptr);
  const auto proof = cache.ReadNote<notes::Proof>(name);
  if (!proof.failure().empty()) return absl::DataLossError(proof.failure());
  if (proof.has_passed()) return false;
  if (lock && after_crash == AfterCrash::kPassOver &&
      proof.skips() < LoadsToSkip(proof.crashes())) {
    change([](notes::Proof& note) { note.set_skips(note.skips() + 1); });
    return absl::AbortedError("the process died while it built or checked this plan");
  }
  if (lock) {
    change([](notes::Proof& note) {
      note.set_crashes(note.crashes() + 1);
      note.clear_skips();
    });
  }
  const absl::Status status = load(plan, check, binaries);
  change([&](notes::Proof& note) {
    note.Clear();
    note.set_has_passed(status.ok());
    if (absl::IsDataLoss(status)) note.set_failure(std::string(status.message()));
  });
  KILN_RETURN_IF_ERROR(status);
  return true;
}

// The plan's file without the entry points that its check leaves out. A
// publisher's check is of the first alone.
absl::StatusOr<PlanFile> WithoutUnprovable(const FetchedPlan& fetched) {
  KILN_ASSIGN_OR_RETURN(Plan plan, fetched.file.Decode());
  return RefuseUncheckedEntryPoints(fetched.self_check, plan) ? fetched.file.WithHeadOf(plan)
                                                              : fetched.file;
}

}  // namespace

absl::Status RequireCheck(const FetchedPlan& plan, std::string_view given_check) {
  if (!plan.self_check.empty() || !given_check.empty()) return absl::OkStatus();
  if (!plan.check_failure.empty()) {
    return absl::FailedPreconditionError(absl::StrCat(
        "the plan cannot be proven, since the server could make no self-check (",
        plan.check_failure, "): publish the model with --check-input and --check-output"));
  }
  return absl::FailedPreconditionError(
      "the plan cannot be proven, since it came without a self-check: load it once from an "
      "up-to-date server, or make the bundle again");
}

absl::Status LoadProven(DeviceCache& cache, const FetchedPlan& plan, std::string_view given_check,
                        const GpuInfo& gpu, LoadFunction load, AfterCrash after_crash) {
  KILN_ASSIGN_OR_RETURN(const PlanFile provable, WithoutUnprovable(plan));
  const auto load_from = [&](std::string_view binaries, AfterCrash policy) -> absl::Status {
    bool is_loaded = false;
    for (const std::string_view check : {std::string_view(plan.self_check), given_check}) {
      if (check.empty()) continue;
      KILN_ASSIGN_OR_RETURN(const bool has_loaded, Prove(cache, plan.digest, provable, check,
                                                         binaries, gpu, load, policy));
      is_loaded |= has_loaded;
    }
    return is_loaded ? absl::OkStatus() : load(provable, "", binaries);
  };
  if (!plan.binaries.empty()) {
    absl::Status status = load_from(plan.binaries, AfterCrash::kPassOver);
    if (status.ok() || GroupLimitOf(status)) return status;
  }
  return load_from("", after_crash);
}

std::string ProofName(const FetchedPlan& plan) {
  return Digest::OfFields({plan.digest.Hex(), plan.self_check}).Hex();
}

}  // namespace kiln
