#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "client/cache/device_cache.h"
#include "client/fetch/plan_source.h"

namespace kiln {

// Loads an intact plan file as LoadAndCheck does, in place of any that it loaded before. Either
// companion may be empty.
using LoadFunction = absl::FunctionRef<absl::Status(
    const PlanFile& plan, std::string_view self_check, std::string_view binaries)>;

// What to do with a plan that was being built or checked when a process died. The cause may have
// been a power cut, so it is passed over only for the next few loads.
enum class AfterCrash : uint8_t { kPassOver, kTryAgain };

// FailedPrecondition, saying why, if neither the server nor the publisher has a check for the plan.
absl::Status RequireCheck(const FetchedPlan& plan, std::string_view given_check);

// Loads the plan from its binaries or else from source, with its own check and the publisher's,
// except those that it has passed on this driver. What has failed one is DataLoss from then on, and
// what is passed over is Aborted. The plan must have passed RequireCheck.
absl::Status LoadProven(DeviceCache& cache, const FetchedPlan& plan, std::string_view given_check,
                        const GpuInfo& gpu, LoadFunction load, AfterCrash after_crash);

// Equal for the same plan with the same check, which a driver passes or fails alike.
std::string ProofName(const FetchedPlan& plan);

}  // namespace kiln
