#include "client/cli/local/local_source.h"

#include <utility>

#include "absl/time/clock.h"
#include "client/cli/local/local_store.h"
#include "compiler/tuning/session.h"
#include "plan_format/support/status_macros.h"

namespace kiln {
namespace {

absl::StatusOr<std::unique_ptr<RequestCompiler>> CompilerFor(const PlanRequest& request) {
  if (!request.model.is_file())
    return absl::InvalidArgumentError("only a server knows published models");
  return NewRequestCompiler(request.model.contents(), request.query());
}

// One request, whose model is imported at most once.
class LocalFetch {
 public:
  LocalFetch(const LocalFolder& folder, DeviceCache& cache, const PlanRequest& request)
      : files_(cache.files()), request_(request), store_(folder, cache, request.query()) {}

  absl::Status GetPlan() {
    const std::string digest = store_.Current().plan();
    if (std::optional<PlanFile> kept = files_.ReadPlan(digest)) {
      plan = {*std::move(kept), Digest::FromHex(digest).value_or(Digest()),
              PlanOrigin::kLocalCache};
      return absl::OkStatus();
    }
    KILN_ASSIGN_OR_RETURN(compiler_, CompilerFor(request_));
    KILN_ASSIGN_OR_RETURN(const BuiltPlan built, BuildFirstPlan(*compiler_, store_));
    return Adopt(built);
  }

  absl::Status AddCheck() {
    const notes::LocalPlan current = store_.Current();
    if (auto kept = files_.Read(current.check()); kept && current.plan() == plan.digest.Hex()) {
      plan.self_check = *std::move(kept);
      return absl::OkStatus();
    }
    if (compiler_ == nullptr) {
      KILN_ASSIGN_OR_RETURN(compiler_, CompilerFor(request_));
    }
    KILN_ASSIGN_OR_RETURN(const bool is_whole, compiler_->CanInterpretWhole());
    if (!is_whole && !records_) KILN_RETURN_IF_ERROR(FindRecords());
    KILN_ASSIGN_OR_RETURN(plan.self_check,
                          compiler_->BuildCheck(records_.value_or(TuningRecords())));
    plan.warning.Update(
        Annotate(store_.KeepCheck(plan.digest, plan.self_check), "the self-check was not kept"));
    return absl::OkStatus();
  }

  FetchedPlan plan;

 private:
  absl::Status Adopt(const BuiltPlan& built) {
    KILN_ASSIGN_OR_RETURN(plan.file, PlanFile::Split(built.file));
    plan.digest = built.digest;
    records_ = built.records;
    plan.warning.Update(Annotate(store_.KeepPlan(built), "the plan was not kept"));
    return absl::OkStatus();
  }

  // Kernels can be checked only with the records that they were built from. If the records have
  // changed since, the plan is replaced.
  absl::Status FindRecords() {
    KILN_ASSIGN_OR_RETURN(const BuiltPlan now, BuildFirstPlan(*compiler_, store_));
    if (now.digest == plan.digest) {
      records_ = now.records;
      return absl::OkStatus();
    }
    const absl::StatusOr<BuiltPlan> untuned = BuildPlan(*compiler_, store_, {});
    return untuned.ok() && untuned->digest == plan.digest ? absl::OkStatus() : Adopt(now);
  }

  const FileCache& files_;
  const PlanRequest& request_;
  LocalStore store_;
  std::unique_ptr<RequestCompiler> compiler_;
  // Those that the plan was built from, if they are known and there are any.
  std::optional<TuningRecords> records_;
};

}  // namespace

absl::StatusOr<std::shared_ptr<LocalSource>> LocalSource::Open(
    const std::filesystem::path& cache_dir) {
  LocalFolder folder(cache_dir);
  KILN_ASSIGN_OR_RETURN(
      auto cache, DeviceCache::Open({.folder = folder.root(), .sync = Sync::kNo}, /*server=*/""));
  return std::shared_ptr<LocalSource>(new LocalSource(std::move(folder), std::move(cache)));
}

absl::StatusOr<FetchedPlan> LocalSource::GetPlan(const PlanRequest& request) {
  LocalFetch fetch(folder_, *cache_, request);
  KILN_RETURN_IF_ERROR(fetch.GetPlan());
  return std::move(fetch.plan);
}

absl::StatusOr<FetchedPlan> LocalSource::GetPlanWithCheck(const PlanRequest& request,
                                                          absl::Duration& checking) {
  LocalFetch fetch(folder_, *cache_, request);
  KILN_RETURN_IF_ERROR(fetch.GetPlan());
  const absl::Time start = absl::Now();
  KILN_RETURN_IF_ERROR(fetch.AddCheck());
  checking += absl::Now() - start;
  return std::move(fetch.plan);
}

absl::StatusOr<std::unique_ptr<TuningSession>> LocalSource::StartTuning(
    const PlanRequest& request) {
  KILN_ASSIGN_OR_RETURN(std::unique_ptr<RequestCompiler> compiler, CompilerFor(request));
  return NewTuningSession(std::move(compiler),
                          std::make_unique<LocalStore>(folder_, *cache_, request.query()));
}

}  // namespace kiln
