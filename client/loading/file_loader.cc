#include "client/loading/file_loader.h"

#include <utility>

#include "client/loading/fitting.h"
#include "plan_format/support/status_macros.h"

namespace kiln {

absl::StatusOr<LoadedPlan> LoadFile(PlanRequest request, FetchFunction fetch, DeviceCache& cache,
                                    LoadFunction load) {
  bool is_wrong = false;
  const auto prove = [&](const PlanRequest& asked) -> absl::StatusOr<LoadedPlan> {
    KILN_ASSIGN_OR_RETURN(FetchedPlan plan, fetch(asked));
    KILN_RETURN_IF_ERROR(RequireCheck(plan, /*given_check=*/""));
    const absl::Status status =
        LoadProven(cache, plan, /*given_check=*/"", request.gpu, load, AfterCrash::kTryAgain);
    is_wrong = absl::IsDataLoss(status);
    KILN_RETURN_IF_ERROR(status);
    const PlanChoice choice = ChoiceOf(plan);
    return LoadedPlan{std::move(plan), request.query(), choice};
  };
  absl::StatusOr<LoadedPlan> own = LoadWithinGroupLimit(request.gpu, [&](const GpuInfo& gpu) {
    request.gpu = gpu;
    return prove(request);
  });
  if (!is_wrong) return own;
  absl::StatusOr<LoadedPlan> plain = prove(ConservativeRequest(request));
  if (!plain.ok()) return Annotate(own.status(), "no plan of the model is proven on this device");
  plain->choice = PlanChoice::kConservative;
  plain->plan.warning = Annotate(own.status(), "using the conservative plan");
  return plain;
}

}  // namespace kiln
