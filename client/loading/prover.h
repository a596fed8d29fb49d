#pragma once

#include <string_view>

#include "absl/functional/function_ref.h"
#include "client/cache/shelf.h"
#include "client/plan_source.h"

namespace kiln {

// Loads an intact plan file as LoadAndCheck does. Either companion may be empty.
using LoadFunction = absl::FunctionRef<absl::Status(
    std::string_view plan, std::string_view self_check, std::string_view binaries)>;

// Loads the plan from its binaries or else from source, with its self-check unless it has passed
// that on this driver. What has failed the check is DataLoss from then on. What was being built or
// checked when a process died is Aborted for the next few loads, unless `despite_crashes`: the
// cause may have been a power cut.
absl::Status LoadProven(Shelf& shelf, const FetchedPlan& plan, const GpuInfo& gpu,
                        LoadFunction load, bool despite_crashes = false);

}  // namespace kiln
