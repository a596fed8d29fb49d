#pragma once

#include <memory>

#include "compiler/requests/tuning_store.h"
#include "plan_format/service/messages.h"
#include "server/storage/file_store.h"

namespace kiln {

// The catalog as one request's tuning sees it. A pinned plan counts as any candidate's equal.
std::unique_ptr<TuningStore> NewRequestStore(Database& database, FileStore& files,
                                             const PlanQuery& query);

}  // namespace kiln
