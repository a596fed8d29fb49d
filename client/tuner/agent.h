#pragma once

#include <functional>
#include <set>
#include <string>

#include "client/fetch/remote_source.h"
#include "client/tuner/tuner.h"

namespace kiln {

// An enrolled device at work for its class: it proves plans, uploads their binaries and tunes.
class Agent {
 public:
  enum class Outcome : uint8_t {
    kWorked,
    // What is left is in other hands, or waits for its self-check.
    kMustWait,
    kNothingToDo,
  };
  // One line for each thing done.
  using Tell = std::function<void(const std::string&)>;

  // Open the device without a program cache.
  Agent(RemoteSource& source, Device& device, TunerOptions options, Tell tell)
      : source_(source), device_(device), options_(std::move(options)), tell_(std::move(tell)) {}

  // For the device that `auto` takes: after tuning a model, it also ranks the machine's back ends.
  void AlsoRankBackends() { ranks_backends_ = true; }

  // Does the most wanted proof, or if there is none the most wanted tuning. Work that fails for a
  // reason of its own is told of and then left alone; the error is for the server and the device.
  absl::StatusOr<Outcome> Step();

 private:
  // False if it has to wait.
  absl::StatusOr<bool> Prove(const PlanRequest& request);
  absl::StatusOr<bool> TuneAndFinish(const PlanRequest& request);
  absl::Status Rank(const PlanRequest& request);
  // What is wrong with the plan. Empty if nothing is.
  absl::StatusOr<std::string> Examine(const FetchedPlan& fetched);
  absl::Status ShareBinaries(const FetchedPlan& fetched);

  RemoteSource& source_;
  Device& device_;
  const TunerOptions options_;
  const Tell tell_;
  bool ranks_backends_ = false;
  std::set<std::string> left_alone_;
};

}  // namespace kiln
