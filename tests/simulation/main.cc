// Fills an empty server, whose own user runs this, from a simulated fleet. The devices call
// ADDRESS, which is the same or the URL of its HTTP port.
//
//   simulate_fleet HOST:PORT ADDRESS demo [MARK]
//       Leaves releases in several states. MARK is put into each text of the devices and models.
//   simulate_fleet HOST:PORT ADDRESS trial DEVICES CLASSES GOOD_RELEASES
//       Rolls out a version that fails on one driver, one that is slow on another, and then good
//       ones. Prints a line of JSON for each.

#include <algorithm>
#include <iostream>

#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "tests/simulation/simulated_admin.h"

namespace kiln {
namespace {

constexpr char kFaces[] = "faces:latest";

bool HasEnded(const v1::Rollout& rollout) { return rollout.state() != "running"; }

absl::Status PublishForAll(SimulatedAdmin& admin, const std::string& name,
                           const v1::TagChange& change = {}) {
  KILN_RETURN_IF_ERROR(admin.Publish(name, change).status());
  return admin.Settle(name);
}

absl::Status Demonstrate(SimulatedFleet& fleet, SimulatedAdmin& admin) {
  std::vector<SimulatedDriver>& drivers = fleet.drivers();
  for (int version = 1; version <= 2; ++version)
    KILN_RETURN_IF_ERROR(admin.Publish(kFaces).status());
  for (const char* name : {kFaces, "hands:latest"})
    KILN_RETURN_IF_ERROR(PublishForAll(admin, name));
  v1::TagChange fifth;
  fifth.set_percent(20);
  KILN_RETURN_IF_ERROR(PublishForAll(admin, "hands:latest", fifth));

  constexpr uint32_t kNext = 4;
  drivers[1].uses[kFaces].flaws[kNext] = Flaw::kFails;
  drivers[3].uses[kFaces].flaws[kNext] = Flaw::kTwiceAsSlow;
  drivers.back().uses[kFaces].flaws[kNext] = Flaw::kNeverReports;
  KILN_RETURN_IF_ERROR(admin.Publish(kFaces, SimulatedAdmin::Automatic(1)).status());
  const auto waits_for_the_silent = [](const v1::Rollout& now) { return now.waiting() == 1; };
  KILN_RETURN_IF_ERROR(admin.Follow(kFaces, Calls::kAll, waits_for_the_silent).status());
  KILN_RETURN_IF_ERROR(admin.Settle(kFaces));
  for (size_t i = 0; i < drivers.size(); i += 2)
    KILN_RETURN_IF_ERROR(admin.ProveAndTune(drivers[i].gpu));
  return absl::OkStatus();
}

absl::Status TryBadRelease(SimulatedFleet& fleet, SimulatedAdmin& admin, SimulatedDriver& victim,
                           Flaw flaw) {
  KILN_ASSIGN_OR_RETURN(const uint32_t version,
                        admin.Publish(kFaces, SimulatedAdmin::Automatic(1)));
  victim.uses[kFaces].flaws[version] = flaw;
  KILN_ASSIGN_OR_RETURN(const v1::Rollout end, admin.Follow(kFaces, Calls::kAll, HasEnded));
  KILN_RETURN_IF_ERROR(admin.Settle(kFaces));
  int64_t still_running = 0;
  int64_t left_out = 0;
  for (SimulatedDriver& driver : fleet.drivers()) {
    const int64_t running = std::ranges::count(driver.uses[kFaces].versions, version,
                                               &SimulatedDriver::Use::Versions::running);
    if (&driver == &victim) still_running = running;
    if (&driver != &victim) left_out += std::ssize(driver.devices) - running;
  }
  std::cout << absl::StrFormat(
                   R"({"release": "%s", "drivers": %d, "held": %d, "devices_of_driver": %d, )"
                   R"("exposed": %d, "still_running": %d, "others_without_it": %d})",
                   flaw == Flaw::kFails ? "fails" : "slow", fleet.drivers().size(), end.held(),
                   victim.devices.size(), victim.uses[kFaces].exposed[version], still_running,
                   left_out)
            << std::endl;
  return absl::OkStatus();
}

absl::Status RunTrial(SimulatedFleet& fleet, SimulatedAdmin& admin, int good_releases) {
  KILN_RETURN_IF_ERROR(PublishForAll(admin, kFaces));
  // The last classes are the smallest, where 5% leaves the least room.
  auto victim = fleet.drivers().rbegin();
  for (const Flaw flaw : {Flaw::kFails, Flaw::kTwiceAsSlow})
    KILN_RETURN_IF_ERROR(TryBadRelease(fleet, admin, *victim++, flaw));
  for (int i = 0; i < good_releases; ++i) {
    KILN_ASSIGN_OR_RETURN(const uint32_t version,
                          admin.Publish(kFaces, SimulatedAdmin::Automatic(0)));
    KILN_ASSIGN_OR_RETURN(const v1::Rollout end,
                          admin.Follow(kFaces, Calls::kOnlyEvidence, HasEnded));
    std::cout << absl::StrFormat(R"({"release": "good", "held": %d, "finished": %s})", end.held(),
                                 end.version() == version ? "true" : "false")
              << std::endl;
  }
  return absl::OkStatus();
}

absl::Status Simulate(const std::vector<std::string>& words) {
  const bool is_demo = (words.size() == 3 || words.size() == 4) && words[2] == "demo";
  int devices = 3000;
  int classes = 8;
  int good_releases = 0;
  const bool is_trial =
      words.size() == 6 && words[2] == "trial" && absl::SimpleAtoi(words[3], &devices) &&
      absl::SimpleAtoi(words[4], &classes) && absl::SimpleAtoi(words[5], &good_releases) &&
      classes >= 2 && devices / classes >= 100;
  if (!is_demo && !is_trial) {
    return absl::InvalidArgumentError(
        "give HOST:PORT, ADDRESS and then demo [MARK], or trial DEVICES CLASSES GOOD_RELEASES with "
        "at least 2 classes and 100 devices for each");
  }
  const std::string mark = words.size() == 4 ? words[3] : "";
  KILN_ASSIGN_OR_RETURN(const Connection own_user, Connection::Open({.address = words[0]}));
  v1::CreateTokenRequest request;
  request.set_name("simulated-devices");
  request.set_role("device");
  KILN_ASSIGN_OR_RETURN(const auto created, own_user.Ask<v1::NewToken>(request));
  KILN_ASSIGN_OR_RETURN(const Connection as_device,
                        Connection::Open({.address = words[1], .token = created.token()}));
  SimulatedFleet fleet(as_device, devices, classes, mark);
  SimulatedAdmin admin(own_user, fleet, mark);
  return is_demo ? Demonstrate(fleet, admin) : RunTrial(fleet, admin, good_releases);
}

}  // namespace
}  // namespace kiln

int main(int argc, char** argv) {
  const absl::Status status = kiln::Simulate({argv + 1, argv + argc});
  if (!status.ok()) std::cerr << "simulate_fleet: " << status.message() << '\n';
  return status.ok() ? 0 : 1;
}
