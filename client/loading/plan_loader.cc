#include "client/loading/plan_loader.h"

#include <algorithm>
#include <array>
#include <utility>

#include "absl/time/clock.h"
#include "client/loading/backend_ranking.h"
#include "client/loading/file_loader.h"
#include "client/loading/shape_buckets.h"
#include "plan_format/protocol/wire.h"

namespace kiln {
namespace {

constexpr absl::Duration kPatienceForReport = absl::Seconds(2);
constexpr absl::Duration kSilenceLasts = absl::Minutes(1);

std::string HolderOf(const std::string& purpose, const ModelName& name,
                     const PlanRequest& request) {
  return absl::StrCat(purpose, " ", name.ToString(), " ", DeviceClass(request.gpu), " ",
                      CanonicalForm(request.options));
}

absl::Status NotLoaded(const ModelName& name) {
  return absl::NotFoundError(name.ToString() + " has not been loaded");
}

bool IsUnreachable(const absl::Status& status) {
  return absl::IsUnavailable(status) || absl::IsDeadlineExceeded(status);
}

// `failure` is that of the offered plan.
absl::Status NoRightPlan(const ModelName& name, const absl::Status& failure,
                         const FallbackChain& chain) {
  if (chain.failures().empty()) return failure;
  std::string context = absl::StrCat("no plan of ", name.ToString(), " is proven on this device");
  const absl::string_view last = chain.failures().back().second.message();
  if (last != failure.message()) absl::StrAppend(&context, "; its fallback: ", last, "; its own");
  return Annotate(failure, context);
}

}  // namespace

PlanLoader::PlanLoader(std::shared_ptr<RemoteSource> source, LoaderOptions options)
    : source_(std::move(source)),
      options_(options),
      reporter_(*source_, options.sends_reports),
      refresher_(*source_, reporter_, options.refresh_interval) {}

absl::StatusOr<LoadedPlan> PlanLoader::Load(PlanRequest request, Freshness freshness,
                                            LoadFunction load, const DeviceHooks& hooks) {
  KILN_RETURN_IF_ERROR(Validate(request.options.inference));
  const absl::Time start = absl::Now();
  EarlyBuild early(source_->cache(), hooks.build_ahead);
  if (hooks.build_ahead) request.call.on_head = std::bind_front(&EarlyBuild::Start, &early);
  const auto load_when_built = [&](const auto&... files) {
    early.Await();
    return load(files...);
  };
  const std::optional<ModelName> name = request.model.name();
  if (!name) {
    const auto fetch = [&](const PlanRequest& asked) {
      return source_->fetcher().FetchWithCheckOrKept(asked);
    };
    return LoadFile(request, fetch, source_->cache(), load_when_built);
  }
  absl::Status warning;
  KILN_ASSIGN_OR_RETURN(Release wanted, Choose(*name, request.call, freshness, warning));
  // A server that has just failed is not waited for again.
  if (!warning.ok() || !source_->connection().has_server()) freshness = Freshness::kKeptFirst;
  NameLoad named = {
      *name, std::move(wanted), std::move(request), freshness, load_when_built, warning, start};
  if (!hooks.open) {
    SetUsualDevice(named.request.gpu, named);
    return LoadOnDevice(std::move(named), nullptr);
  }
  const auto open_when_built = [&](std::optional<Backend> backend) {
    early.Await();
    return hooks.open(backend);
  };
  return LoadOnBestBackend(std::move(named), open_when_built);
}

absl::StatusOr<Release> PlanLoader::Choose(const ModelName& name, const CallOptions& call,
                                           Freshness freshness, absl::Status& warning) {
  if (freshness == Freshness::kLatest) return source_->ResolveOrKept(name, call, warning);
  std::unique_lock lock(mutex_);
  const std::string key = name.Whole().ToString();
  if (const auto found = chosen_.find(key); found != chosen_.end()) return found->second;
  lock.unlock();
  const std::optional<Release> kept = ChooseKept(name, std::nullopt);
  Release latest;
  if (kept) {
    latest = AskBriefly(name, call, warning).value_or(*kept);
    if (call.stop.stop_requested()) return call.Check();
  } else {
    KILN_ASSIGN_OR_RETURN(latest, source_->ResolveOrKept(name, call, warning));
  }
  Release chosen = ChooseKept(name, latest).value_or(latest);
  lock.lock();
  return chosen_.try_emplace(key, std::move(chosen)).first->second;
}

std::optional<Release> PlanLoader::ChooseKept(const ModelName& name,
                                              const std::optional<Release>& latest) {
  std::array kept = {source_->releases().Ready(name), source_->releases().Active(name)};
  if (options_.switches_manually) std::swap(kept[0], kept[1]);
  for (std::optional<Release>& release : kept) {
    if (release && !(latest && IsWithdrawn(*release, *latest))) return std::move(release);
  }
  return std::nullopt;
}

std::optional<Release> PlanLoader::AskBriefly(const ModelName& name, const CallOptions& call,
                                              absl::Status& warning) {
  ReleaseBook& book = source_->releases();
  std::unique_lock lock(mutex_);
  const bool is_silent = absl::Now() < silent_until_;
  lock.unlock();
  if (is_silent) return book.Latest(name);
  CallOptions brief = call;
  brief.attempts = 1;
  brief.deadline = std::min(call.deadline, absl::Now() + options_.start_patience);
  absl::StatusOr<Release> served = book.Resolve(name, brief);
  if (served.ok()) return *std::move(served);
  if (!IsUnreachable(served.status())) warning = Annotate(served.status(), "using the cached plan");
  if (absl::IsDeadlineExceeded(served.status()) && brief.deadline < call.deadline) {
    lock.lock();
    silent_until_ = absl::Now() + kSilenceLasts;
  }
  return book.Latest(name);
}

void PlanLoader::SetUsualDevice(const GpuInfo& gpu, NameLoad& load) {
  load.usual = gpu;
  const bool is_new = source_->releases().NoteDevice(load.name, gpu);
  if (!is_new || !load.wanted.mapping.varies_by_driver() || !load.warning.ok()) return;
  if (load.freshness == Freshness::kKeptFirst) {
    const std::lock_guard lock(mutex_);
    if (!RunningVersions(load.name, load.wanted).empty()) return;
    chosen_.erase(load.name.Whole().ToString());
  }
  load.wanted =
      Choose(load.name, load.request.call, load.freshness, load.warning).value_or(load.wanted);
}

absl::StatusOr<LoadedPlan> PlanLoader::LoadOnBestBackend(NameLoad load, const OpenFunction& open) {
  BackendRanking ranking(*source_, load.name, load.request.options.inference);
  // Unset while another device is open.
  std::optional<GpuInfo> usual;
  const auto open_usual = [&] {
    if (usual) return absl::OkStatus();
    KILN_ASSIGN_OR_RETURN(load.request.gpu, open(std::nullopt));
    ranking.SetUsualDevice(usual.emplace(load.request.gpu));
    SetUsualDevice(*usual, load);
    return absl::OkStatus();
  };
  const auto try_each = [&](const std::vector<Backend>& backends) -> std::optional<LoadedPlan> {
    for (const Backend backend : backends) {
      const absl::StatusOr<GpuInfo> gpu = open(backend);
      usual.reset();
      if (!gpu.ok() || (gpu->is_cpu && !ranking.is_usual_device_cpu())) continue;
      NameLoad there = load;
      there.request.gpu = *gpu;
      there.request.call = load.request.call.Impatient();
      if (std::optional<LoadedPlan> loaded = LoadOfferedPlan(std::move(there))) return loaded;
    }
    return std::nullopt;
  };

  if (const std::optional<GpuInfo> known = ranking.UsualDevice()) {
    SetUsualDevice(*known, load);
  } else {
    KILN_RETURN_IF_ERROR(open_usual());
  }
  // A device that has run the name before leaves this to the refresher.
  const bool is_new = !source_->releases().Active(load.name) && load.warning.ok();
  const auto own = RequestForMember(load.request, load.name, load.wanted.version);
  if (own.ok() && (is_new || load.freshness == Freshness::kLatest)) ranking.Refresh(*own);
  if (std::optional<LoadedPlan> loaded = try_each(ranking.Faster())) return *std::move(loaded);
  KILN_RETURN_IF_ERROR(open_usual());
  return LoadOnDevice(load, [&](const absl::Status& failure, const FallbackChain& chain) {
    load.failures_on_usual = chain.failures();
    load.warning.Update(Annotate(failure, "using another back end"));
    std::optional<LoadedPlan> loaded = try_each(ranking.Slower());
    if (!loaded) open_usual().IgnoreError();
    return loaded;
  });
}

std::optional<LoadedPlan> PlanLoader::LoadOfferedPlan(NameLoad load) {
  load.request = WithBucket(*source_, load.name, load.wanted.version, std::move(load.request));
  const auto own = RequestForMember(load.request, load.name, load.wanted.version);
  if (!own.ok()) return std::nullopt;
  Hold("loading", load.name, load.wanted, load.request);
  auto loaded = FallbackChain(*source_, *own, load.freshness, load.function).LoadOffered();
  if (!loaded.ok() || loaded->choice == PlanChoice::kConservative) return std::nullopt;
  return Remember(load, load.wanted, *std::move(loaded));
}

absl::StatusOr<LoadedPlan> PlanLoader::LoadOnDevice(NameLoad load, const Elsewhere& elsewhere) {
  const ModelName& name = load.name;
  const Release& wanted = load.wanted;
  load.request = WithBucket(*source_, name, wanted.version, std::move(load.request));
  const absl::StatusOr<PlanRequest> own = RequestForMember(load.request, name, wanted.version);
  Hold("loading", name, wanted, load.request);
  FallbackChain chain(*source_, own.value_or(load.request), load.freshness, load.function);
  absl::StatusOr<LoadedPlan> loaded = own.ok() ? chain.LoadOffered() : own.status();
  const bool is_at_fault =
      loaded.ok() ? loaded->choice == PlanChoice::kConservative : !chain.failures().empty();
  if (is_at_fault && elsewhere) {
    if (std::optional<LoadedPlan> other = elsewhere(loaded.status(), chain))
      return *std::move(other);
    // Those tries have replaced the model.
    if (loaded.ok())
      loaded = FallbackChain(*source_, *own, Freshness::kKeptFirst, load.function).Descend();
  }
  if (own.ok()) loaded = chain.DescendFrom(std::move(loaded));
  if (loaded.ok()) return Remember(load, wanted, *std::move(loaded));
  if (absl::IsCancelled(loaded.status())) return loaded;

  const LoadOutcome failed = {name, wanted.version.number(), load.usual, loaded.status(),
                              chain.failures()};
  const std::vector<Release> earlier =
      own.ok() ? FallbacksAfter(name, wanted, loaded.status()) : std::vector<Release>();
  if (auto other = LoadOtherVersion(name, load.request, wanted, earlier, load.function)) {
    auto& [release, plan] = *other;
    reporter_.Note(failed);
    if (chain.has_found_fault())
      source_->releases().Refuse(name, wanted.version.number(), chain.offered_proof());
    plan.failures = chain.failures();
    plan.plan.warning =
        Annotate(loaded.status(), absl::StrCat("using version ", release.version.number(),
                                               " in place of ", wanted.version.number()));
    loaded = Remember(load, release, std::move(plan));
    if (!RunsMixedVersions(name)) return loaded;
    return absl::AbortedError(absl::StrCat("load every member of ", name.release,
                                           " again: ", loaded->plan.warning.message()));
  }
  if (absl::StatusOr<LoadedPlan> retried = chain.RetryCrashed(); retried.ok())
    return Remember(load, wanted, *std::move(retried));
  reporter_.Note(failed);
  // An app that has no model may well end now, and would at every start.
  if (!IsUnreachable(loaded.status())) {
    reporter_.Send(
        {.deadline = std::min(load.request.call.deadline, absl::Now() + kPatienceForReport),
         .stop = load.request.call.stop,
         .overload_patience = {}});
  }
  // The next load may find that the release has been mended.
  const std::lock_guard lock(mutex_);
  if (running_.empty()) chosen_.erase(name.Whole().ToString());
  return NoRightPlan(name, loaded.status(), chain);
}

std::vector<Release> PlanLoader::FallbacksAfter(const ModelName& name, const Release& failed,
                                                const absl::Status& failure) {
  std::vector<Release> fallbacks = source_->releases().Fallbacks(name, failed);
  // A device that cannot fetch the right version has nothing better than a withdrawn one.
  if (IsUnreachable(failure)) return fallbacks;
  const Release latest = source_->releases().Latest(name).value_or(failed);
  std::erase_if(fallbacks, [&](const Release& each) { return IsWithdrawn(each, latest); });
  return fallbacks;
}

void PlanLoader::Hold(const std::string& purpose, const ModelName& name, const Release& release,
                      const PlanRequest& request) {
  std::vector<Release> releases = source_->releases().Fallbacks(name, release);
  releases.push_back(release);
  std::set<std::string> files;
  for (const Release& each : releases) {
    const absl::StatusOr<PlanRequest> member = RequestForMember(request, name, each.version);
    if (member.ok()) files.merge(source_->fetcher().FilesOf(*member));
  }
  source_->cache().files().Hold(HolderOf(purpose, name, request), files);
}

std::optional<std::pair<Release, LoadedPlan>> PlanLoader::LoadOtherVersion(
    const ModelName& name, PlanRequest request, const Release& failed,
    const std::vector<Release>& earlier, LoadFunction load) {
  request.call = request.call.Impatient();
  std::set<uint32_t> tried = {failed.version.number()};
  const auto try_version =
      [&](const Release& release) -> std::optional<std::pair<Release, LoadedPlan>> {
    const absl::StatusOr<PlanRequest> member = RequestForMember(request, name, release.version);
    if (!member.ok() || !tried.insert(release.version.number()).second) return std::nullopt;
    absl::StatusOr<LoadedPlan> loaded =
        FallbackChain(*source_, *member, Freshness::kKeptFirst, load).Descend();
    return loaded.ok() ? std::optional(std::pair(release, *std::move(loaded))) : std::nullopt;
  };
  for (const Release& release : earlier) {
    if (auto found = try_version(release)) return found;
  }
  // Nothing refreshes a name that does not load, so this is the only way to a mended release.
  const absl::StatusOr<Release> served = source_->releases().Resolve(name, request.call);
  return served.ok() ? try_version(*served) : std::nullopt;
}

std::vector<uint32_t> PlanLoader::RunningVersions(const ModelName& name,
                                                  const Release& release) const {
  std::vector<uint32_t> versions;
  for (const v1::Member& member : release.version.members()) {
    const auto found =
        running_.find(ModelName{name.release, member.name(), name.tag, name.version}.ToString());
    if (found != running_.end()) versions.push_back(found->second.loaded.version);
  }
  return versions;
}

bool PlanLoader::RunsMixedVersions(const ModelName& name) {
  const std::lock_guard lock(mutex_);
  const Release& release = chosen_.at(name.Whole().ToString());
  return std::ranges::any_of(RunningVersions(name, release),
                             [&](uint32_t number) { return number != release.version.number(); });
}

LoadedPlan PlanLoader::Remember(const NameLoad& load, const Release& release, LoadedPlan loaded) {
  const ModelName& name = load.name;
  const PlanRequest& request = load.request;
  loaded.version = release.version.number();
  loaded.plan.warning.Update(load.warning);
  source_->releases().MarkActive(name, release);
  notes::Use use;
  use.set_member(name.member);
  *use.mutable_query() = ToWire(PlanQuery{{}, loaded.query.gpu, request.options});
  source_->releases().NoteUse(name, use);
  const PlanRequest fitted = {ModelRef::FromDigest(loaded.query.model), loaded.query.gpu,
                              request.options, request.call};
  Hold("running", name, release, fitted);
  source_->cache().files().Hold(HolderOf("loading", name, request), {});
  LoadOutcome outcome = {name, loaded.version, load.usual, loaded.plan.digest};
  // Otherwise the failures are those of the version that was wanted.
  if (loaded.version == load.wanted.version.number())
    outcome.failures = load.failures_on_usual.empty() ? loaded.failures : load.failures_on_usual;
  const std::shared_ptr<RunTimes> times = reporter_.Note(outcome);
  times->AddLoad(absl::ToDoubleMicroseconds(absl::Now() - load.start));
  {
    const std::lock_guard lock(mutex_);
    chosen_.insert_or_assign(name.Whole().ToString(), release);
    const FetchedPlan bare = {
        .digest = loaded.plan.digest, .origin = loaded.plan.origin, .warning = loaded.plan.warning};
    running_[name.ToString()] = {
        {bare, loaded.query, loaded.choice, loaded.version, loaded.failures}, 0, times};
  }
  if (!source_->connection().has_server()) return loaded;
  refresher_.Follow(name, fitted);
  refresher_.SendReports();
  return loaded;
}

bool PlanLoader::Switch(const ModelName& name) {
  const std::lock_guard lock(mutex_);
  const std::string key = name.Whole().ToString();
  const std::optional<Release> ready = source_->releases().Ready(name);
  const std::optional<Release> now =
      chosen_.contains(key) ? chosen_.at(key) : source_->releases().Active(name);
  if (!ready || (now && now->version.number() == ready->version.number())) return false;
  chosen_.insert_or_assign(key, *ready);
  return true;
}

absl::StatusOr<NameStatus> PlanLoader::StatusOf(const ModelName& name) {
  const std::lock_guard lock(mutex_);
  const auto found = running_.find(name.ToString());
  if (found == running_.end()) return NotLoaded(name);
  NameStatus status = found->second;
  const std::optional<Release> ready = source_->releases().Ready(name);
  if (ready && ready->version.number() != status.loaded.version)
    status.ready_version = ready->version.number();
  return status;
}

absl::Status PlanLoader::Report(const ModelName& name, double latency_us) {
  std::unique_lock lock(mutex_);
  const auto found = running_.find(name.ToString());
  if (found == running_.end()) return NotLoaded(name);
  if (latency_us > 0) found->second.times->AddLatency(latency_us);
  lock.unlock();
  KILN_ASSIGN_OR_RETURN(const bool is_first, reporter_.Allow(name));
  if (is_first || latency_us == 0) refresher_.SendReports();
  return absl::OkStatus();
}

}  // namespace kiln
