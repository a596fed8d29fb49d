#pragma once

#include <filesystem>
#include <ostream>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "tests/conformance/engine.h"
#include "tests/conformance/test_case.h"

namespace kiln::conformance {

// Of the sorted cases, every count-th from `index` on.
struct Shard {
  int index = 0;
  int count = 1;
};

struct Tally {
  int passed = 0;
  // For an operator that Kiln lacks, a dtype, a number beyond 32 bits, a stated limit, a
  // data-dependent shape or a training mode.
  int refused = 0;
  // They ran and gave the right dtypes and shapes, but their values are random.
  int random = 0;
  // "NAME: why" for each wrong answer and each other error.
  std::vector<std::string> failures;
};

// Runs the cases inside `folder`, and logs a line for each as it goes.
absl::StatusOr<Tally> RunSuite(const std::filesystem::path& folder, const Engine& engine,
                               Shard shard, std::ostream& log,
                               const std::optional<Bounds>& bounds = {});

}  // namespace kiln::conformance
