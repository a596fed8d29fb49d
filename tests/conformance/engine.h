#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "compiler/graph/graph.h"

namespace kiln::conformance {

// Something that computes a graph's outputs.
struct Engine {
  std::string description;
  std::function<absl::StatusOr<std::vector<Tensor>>(const Graph&, std::span<const Tensor>)> run;
};

// "interpreter" runs the simplified graph on the CPU. "cl", "gl" and "vk" compile it at f32 and run
// the plan on that back end's first GPU, or else its first device.
absl::StatusOr<Engine> OpenEngine(const std::string& name);

}  // namespace kiln::conformance
