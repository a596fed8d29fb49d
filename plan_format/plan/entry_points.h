#pragma once

#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "plan_format/plan/plan.h"

// The entry points of a plan as one list, of which the plan's own is the first.
namespace kiln {

std::vector<EntryPoint> EntryPointsOf(const Plan& plan);
// Those that are no buckets, which come first.
std::vector<EntryPoint> SignaturesOf(const Plan& plan);

// There must be at least one.
Plan WithEntryPoints(Plan plan, std::vector<EntryPoint> entries);

// The index of the entry point of that name, where no name means the first. InvalidArgument lists
// the names.
absl::StatusOr<size_t> FindEntryPoint(std::span<const std::string> names, const std::string& name);
absl::StatusOr<size_t> FindEntryPoint(std::span<const EntryPoint> entries, const std::string& name);

// Unimplemented, with the reason, if it is refused.
absl::Status CheckRuns(const EntryPoint& entry);

// The plan with only the entry point of that name, which must be able to run, and its buckets.
absl::StatusOr<Plan> SelectEntryPoint(const Plan& plan, const std::string& name);

// The inputs, outputs and operations of all entry points, in order, as those of a single one
// without checks or loops. It is for binding and checking kernels, and not for running whole.
Plan JoinEntryPoints(Plan plan);

}  // namespace kiln
