#pragma once

#include <span>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "plan_format/plan/plan.h"

// The parts of the plan format that a library must have in order to run a plan rightly, where it
// would otherwise pass over a field that it does not know.
namespace kiln {

struct Feature {
  std::string name;
  // The first version of the library that has it. Empty if there is none yet.
  std::string library;

  bool operator==(const Feature&) const = default;
};

// What the plan's kernels and its first entry point need. Without one of these it does not load.
std::vector<Feature> FeaturesOf(const Plan& plan);
// What one entry point needs. A library that lacks one can still run the plan's others.
std::vector<Feature> FeaturesOf(const EntryPoint& entry);

// The names of those that this library has.
std::vector<std::string> RunnableFeatures();

// FailedPrecondition, naming each that is lacking and the library that it takes.
absl::Status CheckFeatures(std::span<const Feature> needed, std::span<const std::string> present);

}  // namespace kiln
