#pragma once

#include <cstdint>
#include <map>
#include <random>
#include <string>
#include <vector>

#include "client/net/connection.h"
#include "plan_format/device/gpu_info.h"

// Devices that call a real server, but only imagine running what it gives them.
//
// A device's speed differs from its driver's by about 20%, a session's from its device's by 15%,
// and a run's from its session's by 20%, with one run in 20 taking three times as long. One load in
// 200 fails by chance, and in each round one device in 10 is offline. One device in 100 lies: it
// calls a bad version good, and a good one broken or ten times as slow, even if it was not offered
// it.
namespace kiln {

enum class Flaw : uint8_t { kNone, kFails, kTwiceAsSlow, kNeverReports };

// The devices of one class and driver.
struct SimulatedDriver {
  struct Device {
    std::string id;
    double slowness = 1;
    bool lies = false;
  };
  // What they make of one name.
  struct Use {
    struct Versions {
      uint32_t running = 0;
      // The last that it has failed with, or has lied about without having it.
      uint32_t refused = 0;
    };
    // By device.
    std::vector<Versions> versions;
    // These two are by version. The second counts the devices that have ever loaded it.
    std::map<uint32_t, Flaw> flaws;
    std::map<uint32_t, int> exposed;
    // The mapping that every device has acted on.
    std::string settled;
  };

  GpuInfo gpu;
  double latency_us = 0;
  std::vector<Device> devices;
  std::map<std::string, Use> uses;
  std::mt19937 random;
};

enum class Calls : uint8_t {
  // Each device that changes its version resolves the name, gets its offer and reports.
  kAll,
  // Only those that a stage admits do anything, and they only report. No decision needs more.
  kOnlyEvidence,
};

class SimulatedFleet {
 public:
  // Half of the devices are spread evenly over the classes, and half by Zipf's law. A large class
  // has two drivers, and every tenth a rare one too. `mark` is put into every text of theirs.
  SimulatedFleet(Connection server, int devices, int classes, std::string mark);

  std::vector<SimulatedDriver>& drivers() { return drivers_; }

  // Each device that is online looks for news of "release:tag". Returns whether none was left out.
  absl::StatusOr<bool> MakeRound(const std::string& name, Calls calls);

 private:
  absl::StatusOr<bool> Visit(SimulatedDriver& driver, const std::string& name, Calls calls) const;
  absl::Status Load(SimulatedDriver& driver, size_t device, const std::string& name,
                    const v1::Version& version, Calls calls) const;
  absl::StatusOr<v1::Mapping> Resolve(const SimulatedDriver& driver, const std::string& name) const;
  absl::Status Report(SimulatedDriver& driver, size_t device, v1::DeviceReport report,
                      Flaw flaw) const;

  const Connection server_;
  const std::string mark_;
  std::vector<SimulatedDriver> drivers_;
};

}  // namespace kiln
