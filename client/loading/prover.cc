#include "client/loading/prover.h"

#include <algorithm>

#include "plan_format/load_errors.h"
#include "plan_format/support/file_lock.h"

namespace kiln {
namespace {

// 4, 16, 64 and so on.
uint64_t LoadsToSkip(uint32_t crashes) {
  return crashes == 0 ? 0 : uint64_t{1} << (2 * std::min(crashes, 10U));
}

absl::Status LoadWith(Shelf& shelf, const FetchedPlan& plan, std::string_view binaries,
                      const GpuInfo& gpu, LoadFunction load, bool despite_crashes) {
  const std::string name =
      Digest::OfFields({plan.digest.Hex(), DriverDigest(gpu).Hex(), plan.self_check, binaries})
          .Hex();
  const auto change = [&](auto edit) { shelf.ChangeNote<notes::Proof>(name, edit).IgnoreError(); };
  // Names share these few locks. Who does not get one cannot tell a crash from a proof under way.
  auto lock = FileLock::TryAcquire(shelf.LockPath("proof-" + name.substr(0, 2))).value_or(nullptr);
  const auto proof = shelf.ReadNote<notes::Proof>(name);
  if (!proof.failure().empty()) return absl::DataLossError(proof.failure());
  if (proof.has_passed()) {
    lock.reset();
    return load(plan.file, "", binaries);
  }
  if (lock && !despite_crashes && proof.skips() < LoadsToSkip(proof.crashes())) {
    change([](notes::Proof& note) { note.set_skips(note.skips() + 1); });
    return absl::AbortedError("the process died while it built or checked this plan");
  }
  if (lock) {
    change([](notes::Proof& note) {
      note.set_crashes(note.crashes() + 1);
      note.clear_skips();
    });
  }
  absl::Status status = load(plan.file, plan.self_check, binaries);
  change([&](notes::Proof& note) {
    note.Clear();
    note.set_has_passed(status.ok());
    if (absl::IsDataLoss(status)) note.set_failure(std::string(status.message()));
  });
  return status;
}

}  // namespace

absl::Status LoadProven(Shelf& shelf, const FetchedPlan& plan, const GpuInfo& gpu,
                        LoadFunction load, bool despite_crashes) {
  if (!plan.binaries.empty()) {
    absl::Status status =
        LoadWith(shelf, plan, plan.binaries, gpu, load, /*despite_crashes=*/false);
    if (status.ok() || GroupLimitOf(status)) return status;
  }
  return LoadWith(shelf, plan, "", gpu, load, despite_crashes);
}

}  // namespace kiln
