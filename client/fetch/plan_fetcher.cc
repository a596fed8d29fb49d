#include "client/fetch/plan_fetcher.h"

#include <algorithm>
#include <tuple>

#include "absl/time/clock.h"
#include "client/fetch/plan_download.h"
#include "client/fetch/retries.h"
#include "plan_format/protocol/wire.h"

namespace kiln {
namespace {

// A plan can be evicted, replaced or found damaged between being offered and being read.
constexpr int kMostDownloads = 4;
// How long a load that has a kept plan waits for the check of a newer one.
constexpr absl::Duration kPatienceWithKeptPlan = absl::Seconds(30);
// Between questions about a check. The server itself waits a while before it answers.
constexpr absl::Duration kCheckPause = absl::Milliseconds(100);

const std::string& CheckOf(const v1::Offer& offer) {
  return offer.self_check().empty() ? offer.kernel_check() : offer.self_check();
}

bool Serves(const v1::Offer& offer, const PlanQuery& query) {
  return std::ranges::count(KeysThatServe(query), offer.request()) > 0;
}

FetchedPlan Described(const v1::Signed& sealed, const v1::Offer& offer) {
  return {.digest = Digest::FromHex(offer.plan()).value_or(Digest()),
          .origin = PlanOrigin::kLocalCache,
          .is_check_pending = offer.check_pending(),
          .check_failure = offer.check_failure(),
          .replaces_withdrawn = !offer.withdrawn().empty(),
          .is_earlier_plan = offer.is_earlier_plan(),
          .offer = sealed.SerializeAsString()};
}

}  // namespace

std::optional<PlanFetcher::SealedOffer> PlanFetcher::Unseal(const v1::Signed& sealed,
                                                            const PlanQuery& query) const {
  SealedOffer opened = {sealed};
  // A bundle has many, and only the right ones are worth a signature's check.
  if (!opened.offer.ParseFromString(sealed.statement()) || !Serves(opened.offer, query))
    return std::nullopt;
  return cache_.Unseal(sealed, opened.offer).ok() ? std::optional(opened) : std::nullopt;
}

std::optional<PlanFetcher::SealedOffer> PlanFetcher::LatestOffer(const PlanQuery& query) const {
  const std::string driver = DriverDigest(query.gpu).Hex();
  const std::vector<std::string> keys = KeysThatServe(query);
  const auto rank = [&](const SealedOffer& kept) {
    return std::tuple(cache_.files().Has(kept.offer.plan()), kept.offer.request() == keys[0],
                      kept.offer.sequence(), kept.offer.driver() == driver,
                      !CheckOf(kept.offer).empty());
  };
  std::optional<SealedOffer> best;
  const auto consider = [&](const v1::Signed& sealed) {
    const std::optional<SealedOffer> kept = Unseal(sealed, query);
    if (kept && (!best || rank(*kept) > rank(*best))) best = kept;
  };
  for (const std::string& key : keys) consider(cache_.ReadNote<notes::Offers>(key).latest());
  std::ranges::for_each(cache_.bundled().offers(), consider);
  return best;
}

std::optional<PlanFetcher::SealedOffer> PlanFetcher::LastGoodOffer(const PlanQuery& query) const {
  for (const std::string& key : KeysThatServe(query)) {
    if (auto good = Unseal(cache_.ReadNote<notes::Offers>(key).last_good(), query)) return good;
  }
  return std::nullopt;
}

std::optional<FetchedPlan> PlanFetcher::FromCache(const std::optional<SealedOffer>& kept) const {
  std::optional<PlanFile> file = kept ? cache_.files().ReadPlan(kept->offer.plan()) : std::nullopt;
  if (!kept || !file) return std::nullopt;
  FetchedPlan plan = Described(kept->sealed, kept->offer);
  plan.file = *std::move(file);
  plan.self_check = cache_.files().Read(CheckOf(kept->offer)).value_or("");
  plan.binaries = cache_.files().Read(kept->offer.binaries()).value_or("");
  return plan;
}

std::optional<FetchedPlan> PlanFetcher::Kept(const PlanQuery& query) const {
  return FromCache(LatestOffer(query));
}

std::optional<FetchedPlan> PlanFetcher::LastGood(const PlanQuery& query) const {
  return FromCache(LastGoodOffer(query));
}

bool PlanFetcher::HasKept(const PlanQuery& query) const {
  const std::optional<SealedOffer> kept = LatestOffer(query);
  return kept && cache_.files().Has(kept->offer.plan());
}

bool PlanFetcher::CanProve(const std::optional<SealedOffer>& kept) const {
  return kept && cache_.files().Has(kept->offer.plan()) && cache_.files().Has(CheckOf(kept->offer));
}

std::string PlanFetcher::NewestSelfCheck(const PlanQuery& query) const {
  for (const PlanQuery& each : {query, ConservativeQuery(query)}) {
    const std::optional<SealedOffer> kept = LatestOffer(each);
    if (!kept) continue;
    if (auto check = cache_.files().Read(kept->offer.self_check())) return *std::move(check);
    if (!kept->offer.kernel_check().empty()) break;
  }
  return "";
}

std::set<std::string> PlanFetcher::FilesOf(const PlanRequest& request) const {
  const PlanQuery query = request.query();
  std::set<std::string> files = {request.given_check};
  for (const auto& kept :
       {LatestOffer(query), LastGoodOffer(query), LatestOffer(ConservativeQuery(query))}) {
    if (kept) files.insert({kept->offer.plan(), CheckOf(kept->offer), kept->offer.binaries()});
  }
  std::erase_if(files, [&](const std::string& file) { return !cache_.files().Has(file); });
  return files;
}

void PlanFetcher::MarkGood(const PlanQuery& query, const FetchedPlan& plan) {
  // Fetch has warned of a cache that cannot be written.
  cache_
      .ChangeNote<notes::Offers>(
          RequestKey(query).Hex(),
          [&](notes::Offers& offers) { offers.mutable_last_good()->ParseFromString(plan.offer); })
      .IgnoreError();
}

absl::StatusOr<FetchedPlan> PlanFetcher::Fetch(const PlanRequest& request) {
  return FetchWithRetries(request, std::nullopt);
}

absl::StatusOr<FetchedPlan> PlanFetcher::FetchWithCheck(const PlanRequest& request,
                                                        absl::Duration patience) {
  return FetchWithRetries(request, absl::Now() + patience);
}

absl::StatusOr<FetchedPlan> PlanFetcher::FetchOrKept(const PlanRequest& request) {
  PlanRequest asked = request;
  if (HasKept(request.query())) asked.call = request.call.Impatient();
  return OrKept(Fetch(asked), request.query());
}

absl::StatusOr<FetchedPlan> PlanFetcher::FetchWithCheckOrKept(const PlanRequest& request) {
  if (!CanProve(LatestOffer(request.query())))
    return OrKept(FetchWithCheck(request), request.query());
  PlanRequest asked = request;
  asked.call = request.call.Impatient();
  return OrKept(FetchWithCheck(asked, kPatienceWithKeptPlan), request.query());
}

absl::StatusOr<FetchedPlan> PlanFetcher::OrKept(absl::StatusOr<FetchedPlan> plan,
                                                const PlanQuery& query) const {
  if (!IsOutage(plan.status())) return plan;
  std::optional<FetchedPlan> kept = Kept(query);
  if (!kept) return plan;
  kept->warning = Annotate(plan.status(), "using the cached plan");
  return *std::move(kept);
}

absl::StatusOr<std::string> PlanFetcher::FetchGivenCheck(const PlanRequest& request) {
  const std::string& digest = request.given_check;
  if (digest.empty()) return "";
  cache_.files().Hold("given check", {digest});
  if (std::optional<std::string> kept = cache_.files().Read(digest)) return *std::move(kept);
  absl::StatusOr<std::string> file =
      WithRetries(request.call, [&] { return connection_.ReadFile(digest, request.call); });
  KILN_RETURN_IF_ERROR(Annotate(file.status(), "cannot get the publisher's self-check"));
  // Fetch warns of a cache that cannot be written.
  cache_.files().Keep(digest, *file).IgnoreError();
  return file;
}

absl::StatusOr<FetchedPlan> PlanFetcher::FetchWithRetries(const PlanRequest& request,
                                                          std::optional<absl::Time> check_by) {
  KILN_RETURN_IF_ERROR(Validate(request.options.inference));
  // Progress is bytes beyond those of any earlier attempt, so it cannot go on for ever.
  uint64_t downloaded = 0;
  uint64_t furthest = 0;
  PlanRequest watched = request;
  watched.call.on_progress = [&](uint64_t done, uint64_t total) {
    furthest = std::max(furthest, done);
    if (request.call.on_progress) request.call.on_progress(done, total);
  };
  for (int failures = 0;;) {
    const uint64_t before = furthest;
    absl::StatusOr<FetchedPlan> plan = FetchOnce(watched, check_by, downloaded);
    if (plan.ok()) plan->downloaded_bytes = downloaded;
    if (!absl::IsUnavailable(plan.status())) return plan;
    failures = furthest > before ? 0 : failures + 1;
    if (failures >= request.call.attempts) return plan;
    KILN_RETURN_IF_ERROR(
        Annotate(request.call.Pause(failures), std::string(plan.status().message())));
  }
}

absl::StatusOr<PlanFetcher::SealedOffer> PlanFetcher::AwaitOffer(const PlanRequest& request,
                                                                 std::optional<absl::Time> check_by,
                                                                 bool& compiled) const {
  for (;;) {
    KILN_ASSIGN_OR_RETURN(SealedOffer offered,
                          AskForOffer(request, check_by.has_value(), compiled));
    if (!check_by || !offered.offer.check_pending()) return offered;
    const absl::Status waited = absl::Now() < *check_by
                                    ? request.call.Wait(kCheckPause, kCheckPause)
                                    : absl::DeadlineExceededError("it takes too long");
    KILN_RETURN_IF_ERROR(Annotate(waited, "the server is still computing the plan's self-check"));
  }
}

absl::StatusOr<PlanFetcher::SealedOffer> PlanFetcher::AskForOffer(const PlanRequest& request,
                                                                  bool awaits_check,
                                                                  bool& compiled) const {
  const PlanQuery query = request.query();
  const std::optional<SealedOffer> kept = LatestOffer(query);
  v1::GetPlanRequest asked;
  *asked.mutable_query() = ToWire(query);
  asked.set_awaits_check(awaits_check);
  if (kept) asked.set_known_offer(Digest::Of(kept->sealed.SerializeAsString()).Hex());
  KILN_ASSIGN_OR_RETURN(const v1::GetPlanResponse response, WithModel(connection_, request, [&] {
                          return connection_.Ask<v1::GetPlanResponse>(asked, request.call);
                        }));
  compiled |= response.compiled();
  SealedOffer served = {kept && !response.has_offer() ? kept->sealed : response.offer()};
  KILN_RETURN_IF_ERROR(cache_.UnsealServed(served.sealed, served.offer));
  if (!Serves(served.offer, query) || served.offer.driver() != DriverDigest(query.gpu).Hex()) {
    return absl::DataLossError("the server's offer is for another request");
  }
  const bool is_stale = kept && kept->offer.request() == served.offer.request() &&
                        kept->offer.driver() == served.offer.driver() &&
                        kept->offer.sequence() > served.offer.sequence() &&
                        (kept->offer.withdrawn() == served.offer.plan() ||
                         (awaits_check ? CanProve(kept) : cache_.files().Has(kept->offer.plan())));
  return is_stale ? *kept : served;
}

absl::StatusOr<FetchedPlan> PlanFetcher::FetchOnce(const PlanRequest& request,
                                                   std::optional<absl::Time> check_by,
                                                   uint64_t& downloaded) {
  for (int attempt = 1;; ++attempt) {
    bool compiled = false;
    KILN_ASSIGN_OR_RETURN(const SealedOffer offered, AwaitOffer(request, check_by, compiled));
    absl::StatusOr<FetchedPlan> plan = Collect(offered, request, downloaded);
    if (plan.ok() && compiled) plan->origin = PlanOrigin::kCompiled;
    if (!absl::IsNotFound(plan.status())) return plan;
    if (attempt == kMostDownloads) return absl::UnavailableError(plan.status().message());
  }
}

absl::StatusOr<FetchedPlan> PlanFetcher::Collect(const SealedOffer& offered,
                                                 const PlanRequest& request, uint64_t& downloaded) {
  const v1::Offer& offer = offered.offer;
  KILN_ASSIGN_OR_RETURN(const PlanManifest manifest, FromWire(offer));
  FetchedPlan plan = Described(offered.sealed, offer);
  absl::Status keeping;
  bool has_grown = false;
  cache_.files().Hold("fetched", {offer.plan(), CheckOf(offer), offer.binaries()});
  if (std::optional<PlanFile> kept = cache_.files().ReadPlan(offer.plan())) {
    plan.file = *std::move(kept);
  } else {
    CallOptions call = request.call;
    // Only Vulkan's pipelines are built meanwhile, and with binaries they take no time.
    if (request.gpu.backend != Backend::kVulkan || !offer.binaries().empty())
      call.on_head = nullptr;
    KILN_ASSIGN_OR_RETURN(DownloadedPlan got,
                          DownloadPlan(connection_, cache_.files(), manifest, call, downloaded));
    plan.file = std::move(got.file);
    plan.origin = PlanOrigin::kServerCache;
    keeping = got.keeping;
    has_grown = true;
  }
  const auto obtain = [&](const std::string& digest) -> absl::StatusOr<std::string> {
    if (digest.empty()) return "";
    if (std::optional<std::string> kept = cache_.files().Read(digest)) return *std::move(kept);
    KILN_ASSIGN_OR_RETURN(std::string file, connection_.ReadFile(digest, request.call));
    keeping.Update(cache_.files().Keep(digest, file));
    has_grown = true;
    return file;
  };
  KILN_ASSIGN_OR_RETURN(plan.self_check, obtain(CheckOf(offer)));
  // Source does as well, only later.
  auto binaries = obtain(offer.binaries());
  plan.warning = Annotate(binaries.status(), "building from source");
  plan.binaries = std::move(binaries).value_or("");

  const std::optional<SealedOffer> before = LatestOffer(request.query());
  plan.is_new = !before || before->offer.plan() != offer.plan();
  const bool is_premature = CheckOf(offer).empty() && offer.check_failure().empty() &&
                            CanProve(before) && before->offer.plan() != offer.withdrawn();
  if (!is_premature) {
    keeping.Update(cache_.ChangeNote<notes::Offers>(offer.request(), [&](notes::Offers& offers) {
      *offers.mutable_latest() = offered.sealed;
    }));
  }
  plan.warning.Update(Annotate(keeping, "the plan was not kept"));
  if (has_grown) cache_.Trim();
  return plan;
}

}  // namespace kiln
