#include "client/tuner/backend_contest.h"

#include <map>
#include <memory>
#include <vector>

#include "client/tuner/trial_support.h"
#include "client/tuner/whole_plan.h"
#include "executor/checked_load.h"

namespace kiln {
namespace {

// `file` gets what the plan's constants point into.
absl::StatusOr<Plan> FetchProven(RemoteSource& source, const PlanRequest& request, Device& device,
                                 PlanFile& file) {
  KILN_ASSIGN_OR_RETURN(const FetchedPlan fetched, source.fetcher().FetchWithCheck(request));
  if (fetched.self_check.empty()) return absl::FailedPreconditionError("it has no self-check");
  file = fetched.file;
  KILN_ASSIGN_OR_RETURN(Plan plan, file.Decode());
  KILN_RETURN_IF_ERROR(LoadAndCheck(device, plan, {fetched.self_check}).status());
  return plan;
}

}  // namespace

absl::StatusOr<v1::Ranking> RankBackends(RemoteSource& source, const PlanRequest& request,
                                         Device& usual, const std::function<void()>& on_step) {
  std::vector<std::unique_ptr<Device>> others;
  std::map<Backend, PlanFile> files;
  std::vector<PlacedPlan> plans;
  for (const Backend backend : kBackends) {
    on_step();
    PlanRequest there = request;
    Device* device = &usual;
    if (backend != request.gpu.backend) {
      absl::StatusOr<std::unique_ptr<Device>> opened = Device::Open({.backend = backend});
      if (!opened.ok() || (*opened)->info().is_cpu != request.gpu.is_cpu) continue;
      device = others.emplace_back(*std::move(opened)).get();
      there.gpu = device->info();
    }
    absl::StatusOr<Plan> plan = FetchProven(source, there, *device, files[backend]);
    if (IsSessionLost(plan.status())) return plan.status();
    if (plan.ok()) plans.push_back({device, *std::move(plan)});
  }
  on_step();
  KILN_ASSIGN_OR_RETURN(const std::vector<double> times, TimePlans(plans));
  std::multimap<double, Backend> by_time;
  for (size_t i = 0; i < plans.size(); ++i) {
    // A fleet does not move for a gain that may be noise.
    const double handicap = plans[i].device == &usual ? 1 : 1 + kTolerableNoise;
    by_time.emplace(times[i] * handicap, plans[i].device->info().backend);
  }
  v1::Ranking ranking;
  for (const auto& [time, backend] : by_time) ranking.add_backends(Name(backend));
  return ranking;
}

}  // namespace kiln
