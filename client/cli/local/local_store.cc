#include "client/cli/local/local_store.h"

#include <system_error>
#include <utility>

#include "client/cli/local/record_files.h"
#include "compiler/version.h"
#include "plan_format/support/cache_folder.h"
#include "plan_format/support/files.h"
#include "plan_format/support/status_macros.h"

namespace kiln {

// A new compiler never runs an earlier one's plans.
LocalStore::LocalStore(LocalFolder folder, DeviceCache& cache, const PlanQuery& query)
    : folder_(std::move(folder)),
      cache_(cache),
      request_(Digest::OfFields({RequestKey(query).Hex(), kCompilerVersion})),
      device_class_(DeviceClass(query.gpu)) {}

notes::LocalPlan LocalStore::Current() const {
  return cache_.ReadNote<notes::LocalPlan>(request_.Hex());
}

absl::Status LocalStore::KeepPlan(const BuiltPlan& plan) {
  KILN_ASSIGN_OR_RETURN(const PlanManifest manifest,
                        PlanManifest::Of(plan.file.view(), plan.digest));
  cache_.files().Hold("compiled", {plan.digest.Hex()});
  PlanAssembly assembly = cache_.files().StartAssembly(manifest);
  assembly.Reuse({.bytes = plan.file, .segments = manifest.segments}, Sharing::kCopy);
  KILN_RETURN_IF_ERROR(cache_.files().KeepPlan(assembly));
  cache_.Trim();
  // Earlier compilers left their plans there.
  TrimCacheFolder(folder_.root() / "plans", /*capacity=*/0);
  return cache_.ChangeNote<notes::LocalPlan>(request_.Hex(), [&](notes::LocalPlan& note) {
    if (note.plan() != plan.digest.Hex()) note.clear_check();
    note.set_plan(plan.digest.Hex());
  });
}

absl::Status LocalStore::KeepCheck(const Digest& plan, std::string_view check) {
  const std::string digest = Digest::Of(check).Hex();
  KILN_RETURN_IF_ERROR(cache_.files().Keep(digest, check));
  return cache_.ChangeNote<notes::LocalPlan>(request_.Hex(), [&](notes::LocalPlan& note) {
    if (note.plan() == plan.Hex()) note.set_check(digest);
  });
}

absl::StatusOr<TuningRecords> LocalStore::GetRecords() {
  KILN_ASSIGN_OR_RETURN(const auto lines, ReadRecordsUnder(folder_.Records() / device_class_));
  TuningRecords records;
  for (const RecordLine& line : lines) records[line.key] = line.record;
  return records;
}

absl::Status LocalStore::PutRecords(const TuningRecords& records) {
  for (const auto& [key, record] : records)
    KILN_RETURN_IF_ERROR(WriteRecord(folder_, {device_class_, key, record}));
  return absl::OkStatus();
}

absl::StatusOr<SharedBytes> LocalStore::Collect(const ByteSource& file) {
  return cache_.files().Collect(file);
}

// A lock leaves no trace of a holder that died, so parts of work need none.
absl::StatusOr<Grant> LocalStore::Claim(const std::string& work) {
  const std::string whole = work.substr(0, work.find('/'));
  if (claim_ && whole == claimed_) return Grant{.is_granted = true};
  claim_.reset();
  claimed_ = whole;
  const Digest name = whole == kWholePlan ? request_ : Digest::OfFields({device_class_, whole});
  KILN_ASSIGN_OR_RETURN(claim_, FileLock::TryAcquire(folder_.Lock(name)));
  return Grant{.is_granted = claim_ != nullptr};
}

absl::StatusOr<bool> LocalStore::IsWrong(const Digest& plan) {
  std::error_code ignored;
  return std::filesystem::exists(folder_.WrongMark(plan), ignored);
}

absl::Status LocalStore::MarkWrong(const Digest& plan) {
  return WriteFileAtomically(folder_.WrongMark(plan), "");
}

absl::StatusOr<bool> LocalStore::IsCurrent(const Digest& plan) {
  return Current().plan() == plan.Hex() && cache_.files().Has(plan.Hex());
}

absl::StatusOr<bool> LocalStore::Promote(const Digest& current, const BuiltPlan& plan) {
  if (const std::string kept = Current().plan(); kept != current.Hex() && cache_.files().Has(kept))
    return false;
  KILN_RETURN_IF_ERROR(KeepPlan(plan));
  return true;
}

}  // namespace kiln
