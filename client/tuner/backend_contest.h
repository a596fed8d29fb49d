#pragma once

#include <functional>

#include "client/fetch/remote_source.h"
#include "executor/device.h"

namespace kiln {

// Times the request's plan on `usual` and on this machine's other back ends, in turns. One whose
// plan fails is left out. `on_step` is called before each is tried.
absl::StatusOr<v1::Ranking> RankBackends(RemoteSource& source, const PlanRequest& request,
                                         Device& usual, const std::function<void()>& on_step);

}  // namespace kiln
