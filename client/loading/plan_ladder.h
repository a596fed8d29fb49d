#pragma once

#include <cstdint>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "client/loading/prover.h"
#include "client/remote_source.h"

namespace kiln {

enum class Freshness : uint8_t {
  // What is kept is used at once. The server is asked in the background.
  kKeptFirst,
  // The server is asked first, and what is kept is used only if it fails to answer.
  kLatest,
};

// Which of a model's plans runs. The numbers are those of kiln/client.h.
enum class Rung : uint8_t {
  kOffered,
  kLastGood,
  kConservative,
  // The conservative plan, although it did not pass its self-check.
  kLastResort,
};
// "offered", "last_good", "conservative" or "last_resort".
std::string Name(Rung rung);

struct LoadedPlan {
  FetchedPlan plan;
  // With the group limit that the plan was made for.
  PlanQuery query;
  Rung rung = Rung::kOffered;
  // 0 for a model that is not a name.
  uint32_t version = 0;
  // The plans that were passed over, and why.
  std::vector<std::pair<Digest, std::string>> failures;

  bool is_proven() const { return rung != Rung::kLastResort && !plan.self_check.empty(); }
};

// Tries the plans of one model, from the best to the plainest, until one loads and passes.
class PlanLadder {
 public:
  // The request's model is not a name. `load` must outlive this.
  PlanLadder(RemoteSource& source, PlanRequest request, Freshness freshness, LoadFunction load)
      : source_(source), request_(std::move(request)), freshness_(freshness), load_(load) {}

  // The error is that of the offered plan.
  absl::StatusOr<LoadedPlan> Descend();
  // After Descend has failed, here and for every other version.
  absl::StatusOr<LoadedPlan> TakeLastResort();

  // Whether a plan failed on the device in a way that would recur, or the server refused to make
  // one.
  bool has_found_fault() const { return has_found_fault_; }
  const std::vector<std::pair<Digest, std::string>>& failures() const { return failures_; }

 private:
  absl::StatusOr<LoadedPlan> LoadOffered(const GpuInfo& gpu);
  absl::StatusOr<FetchedPlan> Conservative();
  absl::StatusOr<LoadedPlan> Try(FetchedPlan plan, Rung rung, bool despite_crashes = false);

  RemoteSource& source_;
  PlanRequest request_;
  const Freshness freshness_;
  const LoadFunction load_;
  std::set<std::string> tried_;
  std::vector<std::pair<Digest, std::string>> failures_;
  bool has_found_fault_ = false;
};

// The request for the plan of ConservativeQuery.
PlanRequest ConservativeRequest(const PlanRequest& request);

}  // namespace kiln
