#pragma once

#include "server/planning/planner.h"

namespace kiln {

// Checks the catalog before the first file, and reads the next few from the blob store. To repair,
// a damaged plan is compiled again and a damaged companion is dropped. Only its publisher can
// replace a published model.
absl::StatusOr<v1::VerifyResponse> VerifyFiles(Database& database, FileStore& files,
                                               Planner& planner, const v1::VerifyRequest& request);

}  // namespace kiln
