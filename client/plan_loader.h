#pragma once

#include <condition_variable>
#include <deque>
#include <memory>
#include <mutex>
#include <string_view>
#include <thread>

#include "absl/functional/function_ref.h"
#include "client/remote_source.h"

namespace kiln {

enum class Freshness : uint8_t {
  // A kept plan is used at once. The server is asked in the background, for the next load.
  kKeptFirst,
  // The server is asked first, and a kept plan is used only if it fails to answer.
  kLatest,
};

// Takes an app from a model's name to a loaded plan. Thread-safe. Destroying it cancels the work in
// the background, which a later refresh continues.
class PlanLoader {
 public:
  // Loads a plan file that is intact, as DecodeIntactPlan and Device::Load do.
  using Load = absl::FunctionRef<absl::Status(std::string_view file)>;

  explicit PlanLoader(std::unique_ptr<RemoteSource> source);

  // Calls `load` until a plan fits the device, and returns that plan.
  absl::StatusOr<FetchedPlan> FetchAndLoad(PlanRequest request, Freshness freshness, Load load);

  // Waits for the background. Says whether it has kept a newer plan since the last call, or else
  // why it failed, if it did.
  absl::StatusOr<bool> AwaitRefresh(absl::Duration timeout);

 private:
  absl::StatusOr<FetchedPlan> LoadOnce(const PlanRequest& request, Freshness freshness, Load load);
  void Serve(const std::stop_token& stop);

  const std::unique_ptr<RemoteSource> source_;
  std::mutex mutex_;
  std::condition_variable_any changed_;
  // The first is being worked on.
  std::deque<PlanRequest> refreshes_;
  bool has_newer_plan_ = false;
  absl::Status failure_;
  std::jthread refresher_;
};

}  // namespace kiln
