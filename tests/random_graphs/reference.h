#pragma once

#include <functional>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "compiler/graph/graph.h"

namespace kiln {

// Errors in floats, as parts of an output's largest magnitude, or of 1 if that is less.
inline constexpr double kFloatTolerance = 1e-4;
inline constexpr double kHalfTolerance = 2e-2;

// What the interpreter gives for a few runs in a row of a random graph, each with other inputs.
class Reference {
 public:
  using Runner = std::function<absl::StatusOr<std::vector<Tensor>>(std::span<const Tensor>)>;

  static absl::StatusOr<Reference> Create(const Graph& graph);

  // Makes the same runs with `run`, whose states must be zero. Ints and bools must be equal. An
  // error says where the first output that differs does so.
  absl::Status Check(const Runner& run, double tolerance) const;

 private:
  struct Run {
    std::vector<Tensor> inputs, outputs;
  };

  std::vector<Run> runs_;
};

}  // namespace kiln
