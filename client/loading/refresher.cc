#include "client/loading/refresher.h"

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

Refresher::Refresher(RemoteSource& source, absl::Duration interval)
    : source_(source),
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

void Refresher::Send(const v1::DeviceReport& report) {
  const std::lock_guard lock(mutex_);
  reports_[report.name()] = report;
  changed_.notify_all();
}

absl::StatusOr<bool> Refresher::Await(absl::Duration timeout) {
  std::unique_lock lock(mutex_);
  if (!changed_.wait_for(lock, ToWait(timeout),
                         [&] { return due_.empty() && reports_.empty() && !is_busy_; })) {
    return absl::DeadlineExceededError("the refresh has not finished");
  }
  if (std::exchange(has_news_, false)) return true;
  KILN_RETURN_IF_ERROR(std::exchange(failure_, absl::OkStatus()));
  return false;
}

void Refresher::Serve(const std::stop_token& stop) {
  std::random_device random;
  while (!stop.stop_requested()) {
    // A fleet that lost power together does not ask together.
    const absl::Duration pause = interval_ * std::uniform_real_distribution(0.75, 1.25)(random);
    std::unique_lock lock(mutex_);
    const bool has_work = changed_.wait_for(lock, stop, ToWait(pause),
                                            [&] { return !due_.empty() || !reports_.empty(); });
    is_busy_ = has_work;
    const std::map<std::string, v1::DeviceReport> reports = std::exchange(reports_, {});
    const std::optional<Followed> next =
        due_.empty() ? std::nullopt
                     : std::optional(followed_.at(due_.extract(due_.begin()).value()));
    lock.unlock();
    if (!has_work) RefreshAll();
    for (const auto& [name, report] : reports)
      source_.connection().Ask(report, {.stop = stop, .overload_patience = {}}).IgnoreError();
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
