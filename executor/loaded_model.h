#pragma once

#include <memory>

#include "absl/status/statusor.h"
#include "executor/backend.h"
#include "executor/model.h"

namespace kiln {

// The Model of every back end. Uploads the constants to `executable`, which was loaded from
// `plan`, and zeroes all else.
absl::StatusOr<std::unique_ptr<Model>> MakeModel(const Plan& plan,
                                                 std::unique_ptr<Executable> executable);

}  // namespace kiln
