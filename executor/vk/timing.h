#pragma once

#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "executor/runtime/model.h"
#include "executor/vk/binding.h"
#include "executor/vk/submissions.h"

namespace kiln::vk {

// Runs the operations one at a time, and gives the time of each. If the queue has no clock, it is
// the host's and includes a wait.
absl::StatusOr<std::vector<OperationTime>> RunTimed(const Connection& connection,
                                                    Submissions& submissions, Binding& binding,
                                                    std::span<const size_t> operations);

}  // namespace kiln::vk
