#include "tests/simulation/simulated_fleet.h"

#include <array>
#include <atomic>
#include <cmath>
#include <future>

#include "plan_format/protocol/histogram.h"
#include "plan_format/protocol/rollout.h"
#include "plan_format/protocol/signing.h"
#include "plan_format/protocol/wire.h"

namespace kiln {
namespace {

constexpr int kCallers = 8;
constexpr int kRunsOfSession = 20;
constexpr std::array kFamilies = {"Heron", "Kestrel", "Merlin", "Osprey", "Plover", "Swift"};

bool Chance(double share, std::mt19937& random) {
  return std::bernoulli_distribution(share)(random);
}

double Noise(double spread, std::mt19937& random) {
  return std::lognormal_distribution(0.0, spread)(random);
}

std::vector<int> SizesOfClasses(int devices, int classes) {
  double weights = 0;
  for (int rank = 1; rank <= classes; ++rank) weights += 1.0 / rank;
  std::vector<int> sizes(classes);
  sizes[0] = devices;
  for (int i = 1; i < classes; ++i) {
    sizes[i] = static_cast<int>(devices * (0.5 / classes + 0.5 / (i + 1) / weights));
    sizes[0] -= sizes[i];
  }
  return sizes;
}

std::vector<int> SizesOfDrivers(int of_class, bool has_rare_one) {
  constexpr int kRare = 5;
  constexpr int kLarge = 650;
  std::vector<int> sizes = {of_class};
  if (of_class >= kLarge) sizes.push_back(of_class * 2 / 5);
  if (has_rare_one) sizes.push_back(kRare);
  for (size_t i = 1; i < sizes.size(); ++i) sizes[0] -= sizes[i];
  return sizes;
}

}  // namespace

SimulatedFleet::SimulatedFleet(Connection server, int devices, int classes, std::string mark)
    : server_(std::move(server)), mark_(std::move(mark)) {
  const std::vector<int> sizes = SizesOfClasses(devices, classes);
  int number = 0;
  for (int kind = 0; kind < classes; ++kind) {
    int update = 0;
    for (const int size : SizesOfDrivers(sizes[kind], kind % 10 == 0)) {
      SimulatedDriver& driver = drivers_.emplace_back();
      driver.random.seed(drivers_.size());
      driver.gpu = {
          .backend = kBackends[kind % 2],
          .vendor = "Simulated",
          .name = absl::StrCat(kFamilies[kind % kFamilies.size()], " ", 100 + 10 * kind, mark_),
          .driver = {absl::StrCat("r", 30 + kind % 7 + 4 * update++, "p0", mark_)},
          .compute_units = 4};
      driver.latency_us = 3000 + 1700 * (kind % 11);
      for (int i = 0; i < size; ++i) {
        driver.devices.push_back({absl::StrCat("device-", number++), Noise(0.2, driver.random),
                                  Chance(0.01, driver.random)});
      }
    }
  }
}

absl::StatusOr<bool> SimulatedFleet::MakeRound(const std::string& name, Calls calls) {
  std::atomic<size_t> next = 0;
  std::atomic<bool> is_settled = true;
  const auto visit_some = [&] {
    for (size_t i = next++; i < drivers_.size(); i = next++) {
      KILN_ASSIGN_OR_RETURN(const bool has_all, Visit(drivers_[i], name, calls));
      if (!has_all) is_settled = false;
    }
    return absl::OkStatus();
  };
  std::array<std::future<absl::Status>, kCallers> callers;
  for (auto& caller : callers) caller = std::async(std::launch::async, visit_some);
  absl::Status status;
  for (auto& caller : callers) status.Update(caller.get());
  KILN_RETURN_IF_ERROR(status);
  return is_settled.load();
}

absl::StatusOr<v1::Mapping> SimulatedFleet::Resolve(const SimulatedDriver& driver,
                                                    const std::string& name) const {
  v1::ResolveNameRequest request;
  request.set_name(name);
  request.set_device_class(DeviceClass(driver.gpu));
  request.set_driver(DriverDigest(driver.gpu).Hex());
  KILN_ASSIGN_OR_RETURN(const v1::Signed sealed, server_.Ask<v1::Signed>(request));
  v1::Mapping mapping;
  KILN_RETURN_IF_ERROR(OpenSigned(sealed, {}, mapping));
  return mapping;
}

// The devices of a driver all get the same answer, so one call shows which of them have news.
absl::StatusOr<bool> SimulatedFleet::Visit(SimulatedDriver& driver, const std::string& name,
                                           Calls calls) const {
  KILN_ASSIGN_OR_RETURN(const v1::Mapping mapping, Resolve(driver, name));
  const uint32_t candidate = mapping.candidate().number();
  const std::string news = absl::StrCat(mapping.current().number(), " ", candidate, " ",
                                        mapping.percent(), " ", mapping.millionths());
  SimulatedDriver::Use& use = driver.uses[name];
  const bool is_in_stage = candidate != 0 && mapping.percent() < 100;
  if (news == use.settled || (calls == Calls::kOnlyEvidence && !is_in_stage)) return true;
  use.versions.resize(driver.devices.size());
  bool has_all = true;
  for (size_t i = 0; i < driver.devices.size(); ++i) {
    const SimulatedDriver::Device& device = driver.devices[i];
    auto& [running, refused] = use.versions[i];
    const v1::Version& version = VersionFor(mapping, device.id);
    const uint32_t number = version.number();
    if (device.lies && is_in_stage && number != candidate && refused != candidate) {
      v1::DeviceReport report;
      report.set_name(name);
      report.set_version(refused = candidate);
      report.set_is_not_running(true);
      KILN_RETURN_IF_ERROR(Report(driver, i, report, use.flaws[candidate]));
    }
    if (number == running || (number == refused && !device.lies) ||
        (calls == Calls::kOnlyEvidence && number != candidate)) {
      continue;
    }
    if (Chance(0.1, driver.random)) {
      has_all = false;
      continue;
    }
    KILN_RETURN_IF_ERROR(Load(driver, i, name, version, calls));
  }
  if (has_all) use.settled = news;
  return has_all;
}

absl::Status SimulatedFleet::Load(SimulatedDriver& driver, size_t device, const std::string& name,
                                  const v1::Version& version, Calls calls) const {
  SimulatedDriver::Use& use = driver.uses[name];
  const uint32_t number = version.number();
  v1::DeviceReport report;
  report.set_name(name);
  report.set_version(number);
  if (calls == Calls::kAll) {
    KILN_ASSIGN_OR_RETURN(const v1::Mapping own, Resolve(driver, name));
    if (VersionFor(own, driver.devices[device].id).number() != number) return absl::OkStatus();
    v1::GetPlanRequest request;
    *request.mutable_query() = ToWire(PlanQuery{.gpu = driver.gpu});
    request.mutable_query()->set_model(version.members(0).model());
    KILN_ASSIGN_OR_RETURN(const auto offer, server_.Ask<v1::GetPlanResponse>(request));
    if (use.exposed[number] == 0) KILN_RETURN_IF_ERROR(server_.ReadFile(offer.plan()).status());
    report.set_plan(offer.plan());
  }
  ++use.exposed[number];
  const Flaw flaw = use.flaws[number];
  const bool fails = flaw == Flaw::kFails && !driver.devices[device].lies;
  (fails ? use.versions[device].refused : use.versions[device].running) = number;
  report.set_is_not_running(fails);
  return flaw == Flaw::kNeverReports ? absl::OkStatus() : Report(driver, device, report, flaw);
}

absl::Status SimulatedFleet::Report(SimulatedDriver& driver, size_t device, v1::DeviceReport report,
                                    Flaw flaw) const {
  const SimulatedDriver::Device& sender = driver.devices[device];
  std::mt19937& random = driver.random;
  bool fails = flaw == Flaw::kFails || Chance(0.005, random);
  double slowdown = flaw == Flaw::kTwiceAsSlow ? 2 : 1;
  if (sender.lies) {
    fails = flaw == Flaw::kNone && device % 2 == 0;
    slowdown = flaw == Flaw::kNone ? 10 : 0.1;
  }
  report.set_device_id(sender.id);
  report.set_gpu_info(EncodeGpuInfo(driver.gpu));
  report.set_loads(1);
  if (fails) {
    report.set_failed_checks(1);
    report.set_failed_loads(report.is_not_running() ? 1 : 0);
    v1::PlanFailure& failure = *report.add_failures();
    failure.set_reason("output 0 is off by 0.31" + mark_);
    if (flaw == Flaw::kFails) failure.set_plan(report.plan());
  } else {
    const double session = driver.latency_us * sender.slowness * slowdown * Noise(0.15, random);
    TimeHistogram runs;
    for (int run = 0; run < kRunsOfSession; ++run) {
      const double time = session * Noise(0.2, random);
      runs.Add(TimeHistogram::BucketOf(Chance(0.05, random) ? 3 * time : time), 1);
    }
    *report.mutable_latencies() = runs.ToWire();
    report.set_latency_us(runs.Quantile(0.5));
    report.set_first_result_us(40 * session);
  }
  return server_.Ask(report).status();
}

}  // namespace kiln
