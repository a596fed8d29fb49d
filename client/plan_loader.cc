#include "client/plan_loader.h"

#include <algorithm>
#include <utility>

#include "client/fitting.h"
#include "plan_format/support/status_macros.h"

namespace kiln {

PlanLoader::PlanLoader(std::unique_ptr<RemoteSource> source)
    : source_(std::move(source)),
      refresher_([this](const std::stop_token& stop) { Serve(stop); }) {}

absl::StatusOr<FetchedPlan> PlanLoader::FetchAndLoad(PlanRequest request, Freshness freshness,
                                                     Load load) {
  KILN_RETURN_IF_ERROR(Validate(request.options.inference));
  return LoadWithinGroupLimit(request.gpu, [&](const GpuInfo& gpu) {
    request.gpu = gpu;
    return LoadOnce(request, freshness, load);
  });
}

absl::StatusOr<FetchedPlan> PlanLoader::LoadOnce(const PlanRequest& request, Freshness freshness,
                                                 Load load) {
  std::optional<FetchedPlan> kept =
      freshness == Freshness::kKeptFirst ? source_->GetKeptPlan(request) : std::nullopt;
  const absl::Status kept_status = kept ? load(kept->file) : absl::OkStatus();
  if (kept && (kept_status.ok() || GroupLimitOf(kept_status))) {
    const std::lock_guard lock(mutex_);
    refreshes_.push_back(
        {request.model,
         request.gpu,
         request.options,
         {.attempts = request.call.attempts, .first_pause = request.call.first_pause}});
    changed_.notify_all();
    KILN_RETURN_IF_ERROR(kept_status);
    return *std::move(kept);
  }
  // The server may have replaced a kept plan that does not load.
  KILN_ASSIGN_OR_RETURN(FetchedPlan plan, source_->GetPlan(request));
  KILN_RETURN_IF_ERROR(kept && kept->file == plan.file ? kept_status : load(plan.file));
  return plan;
}

absl::StatusOr<bool> PlanLoader::AwaitRefresh(absl::Duration timeout) {
  // The standard library's clocks overflow on an infinite wait.
  constexpr absl::Duration kAsGoodAsForever = absl::Hours(24 * 365);
  std::unique_lock lock(mutex_);
  if (!changed_.wait_for(lock, absl::ToChronoNanoseconds(std::min(timeout, kAsGoodAsForever)),
                         [&] { return refreshes_.empty(); })) {
    return absl::DeadlineExceededError("the refresh has not finished");
  }
  if (std::exchange(has_newer_plan_, false)) return true;
  KILN_RETURN_IF_ERROR(std::exchange(failure_, absl::OkStatus()));
  return false;
}

void PlanLoader::Serve(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (changed_.wait(lock, stop, [&] { return !refreshes_.empty(); }) && !stop.stop_requested()) {
    PlanRequest request = refreshes_.front();
    request.call.stop = stop;
    lock.unlock();
    const absl::StatusOr<FetchedPlan> plan = source_->GetPlan(request);
    lock.lock();
    const absl::Status trouble = plan.ok() ? plan->warning : plan.status();
    has_newer_plan_ |= trouble.ok() && plan->is_new;
    failure_.Update(trouble);
    refreshes_.pop_front();
    changed_.notify_all();
  }
}

}  // namespace kiln
