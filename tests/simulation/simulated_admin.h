#pragma once

#include <cstdint>
#include <string>

#include "absl/functional/function_ref.h"
#include "client/net/connection.h"
#include "plan_format/service/admin.pb.h"
#include "tests/simulation/simulated_fleet.h"

namespace kiln {

// Publishes small models, and keeps a fleet going while the server rolls them out.
class SimulatedAdmin {
 public:
  // `mark` is put into the names of the models' nodes.
  SimulatedAdmin(Connection server, SimulatedFleet& fleet, std::string mark)
      : server_(std::move(server)), fleet_(fleet), mark_(std::move(mark)) {}

  // The default rules, but for the length of a stage.
  static v1::TagChange Automatic(uint32_t stage_seconds);

  // A model with new weights. Returns its version.
  absl::StatusOr<uint32_t> Publish(const std::string& name, const v1::TagChange& change = {});

  // Until every device has what the server gives it.
  absl::Status Settle(const std::string& name);
  // Until `is_over` says so of the rollout, which it returns.
  absl::StatusOr<v1::Rollout> Follow(const std::string& name, Calls calls,
                                     absl::FunctionRef<bool(const v1::Rollout&)> is_over);

  // Does what waits for an agent with that driver. Its times are the cost model's.
  absl::Status ProveAndTune(const GpuInfo& gpu);

 private:
  const Connection server_;
  SimulatedFleet& fleet_;
  const std::string mark_;
  uint32_t models_ = 0;
};

}  // namespace kiln
