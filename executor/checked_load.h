#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "executor/device.h"

namespace kiln {

// The files that may come with a plan. Either may be empty.
struct Companions {
  // Of the whole model, or of this plan's kernels. It takes the place of one that the plan carries.
  std::string_view self_check;
  std::string_view binaries;
};

// Loads the plan, from the binaries as far as they suit the driver, and runs the self-check of
// each entry point that has one. The model is then as if it had never run. DataLoss means that it
// computed something else.
absl::StatusOr<std::unique_ptr<Model>> LoadAndCheck(Device& device, const Plan& plan,
                                                    const Companions& companions);

// The file of binaries for devices with this one's driver. Unimplemented if the driver gives none.
absl::StatusOr<std::string> BuildBinaries(Device& device, const Plan& plan);

}  // namespace kiln
