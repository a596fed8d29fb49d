#include "client/tuner/agent.h"

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "client/tuner/backend_contest.h"
#include "client/tuner/trial_support.h"
#include "executor/checked_load.h"
#include "plan_format/plan/load_errors.h"
#include "plan_format/protocol/overload.h"
#include "plan_format/protocol/wire.h"

namespace kiln {
namespace {

std::string Short(const Digest& digest) { return digest.Hex().substr(0, 12); }

bool ConcernsAllWork(const absl::Status& status) {
  return absl::IsUnavailable(status) || absl::IsUnauthenticated(status) ||
         absl::IsPermissionDenied(status) || RetryAfterOf(status);
}

}  // namespace

absl::StatusOr<Agent::Outcome> Agent::Step() {
  v1::GetWorkRequest asked;
  asked.set_gpu_info(EncodeGpuInfo(device_.info()));
  KILN_ASSIGN_OR_RETURN(const auto list, source_.connection().Ask<v1::GetWorkResponse>(asked));
  Outcome outcome = Outcome::kNothingToDo;
  for (const bool proves : {true, false}) {
    for (const v1::Work& work : list.work()) {
      KILN_ASSIGN_OR_RETURN(const PlanQuery query, FromWire(work.query()));
      const std::string name = absl::StrCat(proves ? "prove " : "tune ", RequestKey(query).Hex());
      if (!(proves ? work.needs_proof() : work.needs_tuning()) || left_alone_.contains(name))
        continue;
      const PlanRequest request = {ModelRef::FromDigest(query.model), query.gpu, query.options};
      const absl::StatusOr<bool> is_done = proves ? Prove(request) : TuneAndFinish(request);
      if (ConcernsAllWork(is_done.status())) return is_done.status();
      if (!is_done.ok() && !absl::IsAborted(is_done.status())) {
        tell_(absl::StrCat("cannot ", proves ? "prove" : "tune", " model ", Short(query.model),
                           ": ", is_done.status().message()));
        left_alone_.insert(name);
      }
      if (is_done.value_or(true)) return Outcome::kWorked;
      outcome = Outcome::kMustWait;
    }
  }
  return outcome;
}

absl::StatusOr<bool> Agent::Prove(const PlanRequest& request) {
  KILN_ASSIGN_OR_RETURN(const FetchedPlan fetched, source_.fetcher().Fetch(request));
  if (fetched.is_check_pending || fetched.replaces_withdrawn) return false;
  if (!fetched.check_failure.empty())
    return absl::FailedPreconditionError("it has no self-check: " + fetched.check_failure);
  KILN_ASSIGN_OR_RETURN(const auto session, source_.StartTuning(request));
  const std::string work =
      absl::StrCat(kWholePlan, "/prove ", fetched.digest.Hex(), DriverDigest(request.gpu).Hex());
  KILN_ASSIGN_OR_RETURN(const Grant grant, session->Claim(work));
  if (!grant.is_granted) return false;
  if (options_.on_progress) options_.on_progress({.activity = "proof"});

  v1::ReportProofRequest report;
  if (grant.abandoned >= kMostAbandonments) {
    report.set_failure(kDeadlyConfig);
  } else {
    KILN_ASSIGN_OR_RETURN(*report.mutable_failure(), Examine(fetched));
  }
  if (report.failure().empty()) {
    // Binaries that crash a driver say nothing against the plan.
    KILN_ASSIGN_OR_RETURN(const Grant sharing, session->Claim(work + " binaries"));
    const absl::Status shared = sharing.abandoned < kMostAbandonments
                                    ? ShareBinaries(fetched)
                                    : absl::AbortedError("devices crashed or hung on them");
    if (ConcernsAllWork(shared)) return shared;
    if (!shared.ok())
      tell_(absl::StrCat("no binaries for plan ", Short(fetched.digest), ": ", shared.message()));
  }
  *report.mutable_query() = ToWire(request.query());
  report.set_plan(fetched.digest.Hex());
  if (!fetched.self_check.empty()) report.set_self_check(Digest::Of(fetched.self_check).Hex());
  KILN_RETURN_IF_ERROR(source_.connection().Ask(report).status());
  const char* passed = fetched.self_check.empty() ? "loaded plan " : "proved plan ";
  tell_(report.failure().empty()
            ? passed + Short(fetched.digest)
            : "withdrew plan " + Short(fetched.digest) + ": " + report.failure());
  return true;
}

absl::StatusOr<std::string> Agent::Examine(const FetchedPlan& fetched) {
  KILN_ASSIGN_OR_RETURN(const Plan plan, fetched.file.Decode());
  // A fleet loses its plan by this, so it has to fail twice.
  absl::Status status;
  for (int tries = 0; tries < 2 && (tries == 0 || IsFaultOfPlan(status)); ++tries) {
    status = LoadAndCheck(device_, WithCpuMemory(plan), {fetched.self_check}).status();
  }
  if (!IsFaultOfPlan(status)) KILN_RETURN_IF_ERROR(status);
  return std::string(status.message());
}

absl::Status Agent::ShareBinaries(const FetchedPlan& fetched) {
  KILN_ASSIGN_OR_RETURN(const Plan plan, fetched.file.Decode());
  const auto check = [&](std::string_view binaries) {
    return LoadAndCheck(device_, WithCpuMemory(plan), {fetched.self_check, binaries}).status();
  };
  if (!fetched.binaries.empty() && check(fetched.binaries).ok()) return absl::OkStatus();
  KILN_ASSIGN_OR_RETURN(const std::string binaries, BuildBinaries(device_, plan));
  KILN_RETURN_IF_ERROR(check(binaries));
  v1::UploadBinariesRequest upload;
  upload.set_gpu_info(EncodeGpuInfo(device_.info()));
  upload.set_plan(fetched.digest.Hex());
  return source_.connection().Upload(upload, binaries).status();
}

absl::StatusOr<bool> Agent::TuneAndFinish(const PlanRequest& request) {
  KILN_ASSIGN_OR_RETURN(const TuningSummary summary, Tune(source_, request, device_, options_));
  std::string line = absl::StrCat("measured ", summary.kernels.size(), " kernels of model ",
                                  Short(request.model.digest()));
  if (summary.promoted && summary.comparison && summary.comparison->current_is_wrong) {
    absl::StrAppend(&line, "; plan ", Short(summary.comparison->candidate),
                    " replaces a wrong one");
  } else if (summary.promoted && summary.comparison) {
    absl::StrAppendFormat(&line, "; plan %s takes %.0f us, not %.0f",
                          Short(summary.comparison->candidate), summary.comparison->candidate_us,
                          summary.comparison->current_us);
  }
  tell_(line);
  if (summary.kernels_left > 0) return true;
  v1::FinishTuningRequest finish;
  *finish.mutable_query() = ToWire(request.query());
  KILN_RETURN_IF_ERROR(source_.connection().Ask(finish).status());
  // It comes last, so that another back end's driver that crashes is not met again.
  if (ranks_backends_ && !BackendOf(request.options.inference)) KILN_RETURN_IF_ERROR(Rank(request));
  return true;
}

absl::Status Agent::Rank(const PlanRequest& request) {
  const auto on_step = [&] {
    if (options_.on_progress) options_.on_progress({.activity = "back ends"});
  };
  v1::ReportRankingRequest report;
  *report.mutable_query() = ToWire(request.query());
  KILN_ASSIGN_OR_RETURN(*report.mutable_ranking(),
                        RankBackends(source_, request, device_, on_step));
  tell_(absl::StrCat("back ends for model ", Short(request.model.digest()),
                     ", the fastest first: ", absl::StrJoin(report.ranking().backends(), ", ")));
  return source_.connection().Ask(report).status();
}

}  // namespace kiln
