#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "client/fetch/remote_source.h"
#include "client/loading/fallback_chain.h"
#include "client/loading/run_times.h"

namespace kiln {

// What came of loading one version of a name.
struct LoadOutcome {
  ModelName name;
  uint32_t version = 0;
  GpuInfo gpu;
  // The plan that runs, or why none does.
  absl::StatusOr<Digest> plan;
  std::vector<FailedPlan> failures;
};

// Sums up what the device has seen of each version, keeps that in the cache until the server has
// it, and sends it at a bounded rate. It never sees a model's inputs or outputs. Thread-safe.
class Reporter {
 public:
  // How often reports go in the long run. Twelve batches may come sooner.
  static constexpr absl::Duration kBatchEvery = absl::Minutes(5);

  // Without `reports_all`, nothing of a name is kept or sent until it is allowed.
  Reporter(RemoteSource& source, bool reports_all) : source_(source), reports_all_(reports_all) {}
  // Keeps the latest times for the next process to send.
  ~Reporter() { Keep(); }

  // Returns whether this is the name's first call. It fails on a device without an identity.
  absl::StatusOr<bool> Allow(const ModelName& name);
  // Returns what takes the times of that version's runs.
  std::shared_ptr<RunTimes> Note(const LoadOutcome& outcome);
  // What cannot be sent waits for a later call.
  void Send(const CallOptions& call);

 private:
  // What the cache does not have yet.
  struct Unkept {
    v1::DeviceReport report;
    std::shared_ptr<RunTimes> times = std::make_shared<RunTimes>();
  };

  bool IsAllowed(const std::string& name) const { return reports_all_ || allowed_.contains(name); }
  // Returns the reports that the server lacks, if the rate allows a batch.
  std::vector<v1::DeviceReport> Keep();

  RemoteSource& source_;
  const bool reports_all_;
  std::mutex mutex_;
  std::set<std::string> allowed_;
  // The latest load last.
  std::vector<Unkept> unkept_;
};

}  // namespace kiln
