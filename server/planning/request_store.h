#pragma once

#include <memory>

#include "compiler/tuning/store.h"
#include "plan_format/protocol/messages.h"
#include "server/catalog/requests.h"
#include "server/storage/file_store.h"
#include "server/workers/pool.h"

namespace kiln {

// The catalog as one request's tuning sees it. A pinned plan counts as any candidate's equal.
std::unique_ptr<TuningStore> NewRequestStore(Database& database, FileStore& files,
                                             WorkerPool& workers, const PlanQuery& query);

// What the catalog keeps of a plan of the query. It points into `built`.
absl::StatusOr<NewPlan> DescribePlan(FileStore& files, WorkerPool& workers, const PlanQuery& query,
                                     const BuiltPlan& built);

}  // namespace kiln
