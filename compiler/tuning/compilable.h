#pragma once

#include <string_view>

#include "absl/status/statusor.h"
#include "plan_format/protocol/messages.h"

// Whether a model is worth publishing, whatever devices there may be.
namespace kiln {

// The plan for a device that has every limit at its highest: in f32, or else in halves. Its
// constants are left out.
absl::StatusOr<Plan> CompileForLargestDevice(std::string_view model, const PlanOptions& options);

// Says why no device can get a plan of the model. Dynamic dimensions are the devices' to choose, so
// a model that has some passes unless it fails for a reason other than their sizes.
// If `given` has shapes, it must compile for those.
absl::Status CheckCompilable(std::string_view model, const PlanOptions& given = {});

}  // namespace kiln
