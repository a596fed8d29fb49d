#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "tests/power_cuts/simulated_machine.h"
#include "tests/service/fixture.h"

namespace kiln {

// Where in its story a machine lost power.
struct Cut {
  // How many actions had been acknowledged.
  size_t done = 0;
  // Whether the next had yet to touch the disk.
  bool is_between_actions = false;
  // Whether the power was cut again while the machine started.
  bool is_repeated = false;
};

// A test plays a story once, under `disk_`. Then the power is cut at one step of it after another.
// KILN_POWER_CUTS says how often for each story, and KILN_POWER_SEED seeds the choices.
class PowerCutTest : public ServiceTest {
 protected:
  void SetUp() override;

  void BeginStory() { machine_.StartRecording(disk_); }
  // An action has just been reported as done, and `state` is what a user sees since.
  void Acknowledge(std::string state);
  size_t actions_done() const { return acknowledged_.size(); }
  // Ends the story, whose programs must have ended. For each cut it puts what is left in `disk_`
  // and calls `check`. Before some checks it calls `start` and cuts that too, and some find the
  // clock in 1970.
  void CutPower(absl::FunctionRef<void()> start, absl::FunctionRef<void(const Cut&)> check);

  // The last that was acknowledged, or `initial`, and the next if its action was under way.
  std::vector<std::string> StatesAllowedAfter(const Cut& cut, const std::string& initial) const;

  // On a new port, so that no connection to the last server is waited for.
  void StartServerIn(const std::filesystem::path& data);
  void StopServerAndAdmin();
  // The server's versions, tags and tokens.
  std::string Releases();

  SimulatedMachine& machine_ = SimulatedMachine::Get();
  // SQLite follows links, so this has none.
  const std::filesystem::path disk_ = std::filesystem::canonical(folder_.path()) / "disk";

 private:
  struct Acknowledgement {
    size_t steps = 0;
    std::string state;
  };

  std::vector<size_t> OrderOfCuts(const DiskHistory& history, std::mt19937_64& random) const;

  std::vector<Acknowledgement> acknowledged_;
};

}  // namespace kiln
