#pragma once

#include <map>
#include <unordered_map>
#include <vector>

#include "absl/functional/function_ref.h"
#include "compiler/kernels/body.h"
#include "compiler/partition/dataflow.h"
#include "compiler/schedule/cost_model.h"

namespace kiln {

// The fusions of a partition in running order, with all that pricing them needs.
struct PricingFacts {
  // Both must outlive it.
  PricingFacts(const Partition& partition, const GpuInfo& gpu);

  const Partition& partition;
  const GpuInfo& gpu;
  GpuTraits traits;
  Dataflow dataflow;
  // By position in `dataflow.order`.
  std::vector<Workload> workloads;
  std::vector<std::map<SlotId, Footprint>> footprints;
  // The first position that does the same work, and so has the same prices.
  std::vector<int> first_alike;
  // The first position of the longest chain that may end here.
  std::vector<int> chain_start;
};

// Consecutive positions, both included. More than one make a chain.
struct FusionRange {
  int first = 0;
  int last = 0;

  auto operator<=>(const FusionRange&) const = default;
};

Body MakeBody(const PricingFacts& facts, FusionRange range);

struct Candidate {
  Config config;
  double microseconds = 0;
};

// Finds good configs with the cost model.
class Pricer {
 public:
  explicit Pricer(const PricingFacts& facts) : facts_(facts) {}

  // At most `count` configs that keep the device's limits, the favourite first. Those that follow
  // it differ from one another in ways that matter. A chain may have none.
  std::vector<Candidate> Candidates(FusionRange range, size_t count);

  // Element i is the least time of the chain of i + 1 stages that ends at `last`, or infinity. The
  // list ends where longer chains stop being plausible.
  std::vector<double> PriceChainsTo(int last, absl::FunctionRef<double(int first)> ceiling);

  // The config that others are checked against, with about the threads and the grid of `like`.
  Config Plainest(FusionRange range, const Config& like) const;

  // Whether the kernel generator can take the config. The kernel may still pass a limit.
  bool Accepts(FusionRange range, const Config& config) const;

 private:
  struct StageChoice {
    Tile tile;
    Effort effort;
    int64_t scratch = 0;
  };
  // One way to run chains. A larger `patience` picks tiles that wait longer and work less.
  struct ChainForm {
    PatchGrid grid;
    int threads = 1;
    double patience = 1;
    // That of the last stage, if the chain spreads.
    std::optional<Tile> spread;
  };
  // Gets the first position, the time, and the stages' tiles from the last. Returns whether to go
  // on.
  using ChainVisitor = absl::FunctionRef<bool(int, double, const std::vector<Tile>&)>;

  std::vector<Candidate> AloneCandidates(int position) const;
  std::vector<Candidate> ChainCandidates(FusionRange range, bool is_thorough);
  std::vector<ChainForm> ChainForms(int last) const;
  void GrowChain(int last, const ChainForm& form, ChainVisitor visit);
  const StageChoice& ChooseTile(int position, const Patch& patch, int threads, double crowding);
  bool KeepsLoopLimit(const Effort& effort) const;

  const PricingFacts& facts_;
  std::unordered_map<uint64_t, StageChoice> choices_;
};

}  // namespace kiln
