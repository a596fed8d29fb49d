#pragma once

#include "absl/status/statusor.h"
#include "plan_format/service/admin.pb.h"
#include "server/storage/file_store.h"

namespace kiln {

// A plan's launches, with the times in its class's tuning records. It reads only the plan's head.
absl::StatusOr<v1::Kernels> ListKernels(Database& database, FileStore& files,
                                        const v1::ListKernelsRequest& request);

}  // namespace kiln
