#include "client/loading/refresher.h"

#include <algorithm>
#include <chrono>
#include <random>

#include "client/loading/backend_ranking.h"
#include "client/loading/fallback_chain.h"
#include "plan_format/protocol/wire.h"
#include "plan_format/support/periodic.h"

namespace kiln {
namespace {

// Other names wait meanwhile. The next refresh asks again.
constexpr absl::Duration kPatienceForCheck = absl::Minutes(5);

std::string PurposeOf(const ModelName& name, const PlanRequest& request) {
  return name.member + " " + CanonicalForm(request.options);
}

}  // namespace

Refresher::Refresher(RemoteSource& source, Reporter& reporter, absl::Duration interval)
    : source_(source),
      reporter_(reporter),
      interval_(interval),
      thread_([this](const std::stop_token& stop) { Serve(stop); }) {}

void Refresher::Follow(const ModelName& name, const PlanRequest& request) {
  PlanRequest kept = request;
  kept.call = {.attempts = request.call.attempts, .first_pause = request.call.first_pause};
  const std::lock_guard lock(mutex_);
  Followed& followed = followed_[name.Whole().ToString()];
  followed.name = name.Whole();
  followed.loads.insert_or_assign(PurposeOf(name, kept), std::pair(name, kept));
  due_.insert(followed.name.ToString());
  changed_.notify_all();
}

void Refresher::RefreshAll() {
  const std::lock_guard lock(mutex_);
  for (const auto& [name, followed] : followed_) due_.insert(name);
  changed_.notify_all();
}

void Refresher::SendReports() {
  const std::lock_guard lock(mutex_);
  are_reports_due_ = true;
  changed_.notify_all();
}

absl::StatusOr<bool> Refresher::Await(absl::Duration timeout) {
  std::unique_lock lock(mutex_);
  if (!changed_.wait_for(lock, ToWait(timeout),
                         [&] { return due_.empty() && !are_reports_due_ && !is_busy_; })) {
    return absl::DeadlineExceededError("the refresh has not finished");
  }
  if (std::exchange(has_news_, false)) return true;
  KILN_RETURN_IF_ERROR(std::exchange(failure_, absl::OkStatus()));
  return false;
}

void Refresher::Serve(const std::stop_token& stop) {
  using Clock = std::chrono::steady_clock;
  std::random_device random;
  // A fleet that lost power together does not ask together.
  const auto after_about = [&](absl::Duration pause) {
    return Clock::now() + ToWait(pause * std::uniform_real_distribution(0.75, 1.25)(random));
  };
  auto next_refresh = after_about(interval_);
  auto next_batch = after_about(Reporter::kBatchEvery);
  while (!stop.stop_requested()) {
    std::unique_lock lock(mutex_);
    changed_.wait_until(lock, stop, std::min(next_refresh, next_batch),
                        [&] { return !due_.empty() || are_reports_due_; });
    is_busy_ = true;
    const bool sends = std::exchange(are_reports_due_, false) || Clock::now() >= next_batch;
    const std::optional<Followed> next =
        due_.empty() ? std::nullopt
                     : std::optional(followed_.at(due_.extract(due_.begin()).value()));
    lock.unlock();
    if (Clock::now() >= next_refresh) {
      RefreshAll();
      next_refresh = after_about(interval_);
    }
    if (sends) {
      reporter_.Send({.stop = stop, .overload_patience = {}});
      next_batch = after_about(Reporter::kBatchEvery);
    }
    const absl::StatusOr<bool> news = next ? Refresh(*next, stop) : false;
    lock.lock();
    has_news_ |= news.value_or(false);
    if (next) failure_ = news.status();
    is_busy_ = false;
    changed_.notify_all();
  }
}

absl::StatusOr<bool> Refresher::Refresh(const Followed& followed, const std::stop_token& stop) {
  ReleaseBook& book = source_.releases();
  CallOptions call = followed.loads.begin()->second.second.call;
  call.stop = stop;
  KILN_ASSIGN_OR_RETURN(const Release release, book.Resolve(followed.name, call));
  const auto is_it = [&](const std::optional<Release>& other) {
    return other && other->version.number() == release.version.number();
  };
  const std::optional<Release> active = book.Active(followed.name);
  const bool is_active = is_it(active);
  const bool was_ready = is_it(book.Ready(followed.name));

  // What only earlier processes loaded is wanted too, but an app may have stopped using it.
  auto loads = followed.loads;
  for (const notes::Use& use : book.Uses(followed.name)) {
    const absl::StatusOr<PlanQuery> query = FromWire(use.query());
    if (!query.ok()) continue;
    ModelName name = followed.name;
    name.member = use.member();
    const PlanRequest request = {ModelRef::FromDigest({}), query->gpu, query->options};
    loads.try_emplace(PurposeOf(name, request), name, request);
  }
  bool has_new_plan = false;
  std::set<std::string> proofs;
  const std::string holder = "next " + followed.name.ToString();
  // Until the end, what the last refresh held stays held too.
  const std::string fetching = "fetching " + followed.name.ToString();
  std::set<std::string> files;
  for (auto& [purpose, load] : loads) {
    load.second.call = call;
    // A version that stays in use needs its withdrawals and fallbacks too, unless it has been
    // removed.
    if (active && !is_active) {
      const auto running = RequestForMember(load.second, load.first, active->version);
      if (running.ok()) Prefetch(*running, fetching, files).IgnoreError();
    }
    const absl::StatusOr<PlanRequest> request =
        RequestForMember(load.second, load.first, release.version);
    const absl::StatusOr<FetchedPlan> plan =
        request.ok() ? Prefetch(*request, fetching, files) : request.status();
    // No load will ever try a version that cannot be fetched, so only this can tell the server.
    if (!plan.ok() && !is_active && followed.loads.contains(purpose) && !IsOutage(plan.status()) &&
        !absl::IsCancelled(plan.status())) {
      reporter_.Note({load.first, release.version.number(),
                      book.DeviceOf(followed.name).value_or(load.second.gpu), plan.status()});
      SendReports();
    }
    if (followed.loads.contains(purpose) || IsOutage(plan.status()))
      KILN_RETURN_IF_ERROR(plan.status());
    if (!plan.ok()) continue;
    BackendRanking(source_, load.first, request->options.inference).Refresh(*request);
    has_new_plan |= plan->is_new;
    proofs.insert(ProofName(*plan));
  }
  source_.cache().files().Hold(holder, files);
  KILN_RETURN_IF_ERROR(call.Check());
  book.MarkReady(followed.name, release, proofs);
  return has_new_plan || (!is_active && !was_ready && is_it(book.Ready(followed.name)));
}

absl::StatusOr<FetchedPlan> Refresher::Prefetch(const PlanRequest& request,
                                                const std::string& holder,
                                                std::set<std::string>& files) {
  PlanFetcher& fetcher = source_.fetcher();
  const auto hold = [&] {
    files.merge(fetcher.FilesOf(request));
    source_.cache().files().Hold(holder, files);
  };
  KILN_ASSIGN_OR_RETURN(const std::string given_check, fetcher.FetchGivenCheck(request));
  KILN_ASSIGN_OR_RETURN(FetchedPlan plan, fetcher.FetchWithCheck(request, kPatienceForCheck));
  if (!fetcher.HasKept(request.query()))
    return plan.warning.ok() ? absl::ResourceExhaustedError("the plan was not kept") : plan.warning;
  hold();
  KILN_RETURN_IF_ERROR(RequireCheck(plan, given_check));
  // A model that is too large for the least of devices has none.
  const absl::Status plain =
      fetcher.FetchWithCheck(ConservativeRequest(request), kPatienceForCheck).status();
  if (absl::IsUnavailable(plain) || absl::IsCancelled(plain)) return plain;
  hold();
  return plan;
}

}  // namespace kiln
