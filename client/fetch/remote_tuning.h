#pragma once

#include <memory>

#include "client/cache/file_cache.h"
#include "client/fetch/plan_source.h"
#include "client/net/connection.h"

namespace kiln {

// For a request whose model is not a name. A thread renews the session's claim, for at most 20
// minutes, so work that hangs is given up even if nothing ends the process.
std::unique_ptr<TuningSession> NewRemoteTuning(const Connection& connection,
                                               const PlanRequest& request,
                                               const std::string& holder, const FileCache& cache);

}  // namespace kiln
