#include "client/loading/shape_buckets.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <string>
#include <vector>

#include "plan_format/protocol/input_shapes.h"
#include "plan_format/protocol/rollout.h"
#include "plan_format/protocol/wire.h"

namespace kiln {
namespace {

using Shapes = std::map<std::string, Shape>;

bool HasAnyBound(const Shapes& shapes) {
  return std::ranges::any_of(shapes, [](const auto& named) { return HasBound(named.second); });
}

double Volume(const Shapes& shapes) {
  double volume = 1;
  for (const auto& [input, shape] : shapes) {
    for (const int64_t extent : shape) volume *= std::abs(static_cast<double>(extent));
  }
  return volume;
}

// Those that earlier loads had, and the bucket's with its bounds doubled again and again, as a
// bundle may have them. The smallest come first.
std::vector<Shapes> ShapesThatMayBeKept(const std::vector<notes::Use>& uses, Shapes bucket) {
  constexpr int kMostDoublings = 12;
  std::vector<Shapes> all;
  for (const notes::Use& use : uses) {
    const absl::StatusOr<PlanOptions> options = FromWire(use.query().options());
    if (options.ok() && HasAnyBound(options->input_shapes)) all.push_back(options->input_shapes);
  }
  for (int doublings = 0; doublings <= kMostDoublings; ++doublings) {
    all.push_back(bucket);
    for (auto& [input, shape] : bucket) {
      for (int64_t& extent : shape) extent *= IsBound(extent) ? 2 : 1;
    }
  }
  std::ranges::stable_sort(all, {}, Volume);
  return all;
}

}  // namespace

PlanRequest WithBucket(RemoteSource& source, const ModelName& name, const v1::Version& version,
                       PlanRequest request) {
  if (!request.takes_buckets) return request;
  const absl::StatusOr<v1::Member> member = FindMember(version, name);
  const absl::StatusOr<PlanRequest> exact = RequestForMember(request, name, version);
  // A publisher's check judges only the plan of its own shapes.
  if (!member.ok() || !exact.ok() || HasAnyBound(exact->options.input_shapes) ||
      !exact->given_check.empty() || source.fetcher().HasKept(exact->query())) {
    return request;
  }
  const auto inputs = ListFromWire<DeclaredInput>(member->inputs());
  const Shapes bucket = inputs.ok() ? BucketShapes(request.options, *inputs) : Shapes();
  if (!HasAnyBound(bucket)) return request;

  PlanRequest bounded = *exact;
  const auto take = [&](const Shapes& shapes) {
    bounded.options = WithShapesThatServe(exact->options, *inputs, shapes);
    return bounded.options.input_shapes == shapes;
  };
  const bool is_kept = std::ranges::any_of(
      ShapesThatMayBeKept(source.releases().Uses(name), bucket), [&](const Shapes& shapes) {
        return take(shapes) && source.fetcher().HasKept(bounded.query());
      });
  if (!is_kept) {
    if (!take(bucket)) return request;
    bounded.call = bounded.call.Impatient();
    const absl::StatusOr<FetchedPlan> plan = source.fetcher().FetchWithCheck(bounded);
    if (plan.ok() ? plan->self_check.empty() : !IsOutage(plan.status())) return request;
  }
  request.options.input_shapes = bounded.options.input_shapes;
  return request;
}

}  // namespace kiln
