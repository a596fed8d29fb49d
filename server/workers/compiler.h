#pragma once

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "compiler/requests/advisor.h"
#include "plan_format/service/messages.h"
#include "server/catalog/releases.h"
#include "server/storage/file_store.h"
#include "server/workers/pool.h"

// The functions of compiler/requests, run by workers. NotFound means that the store lacks the
// model.
namespace kiln {

// Refuses a file that is no model. The member has only its inputs.
absl::StatusOr<DescribedModel> DescribeInWorker(WorkerPool& workers,
                                                WorkerPool::ReadModel read_model);

absl::StatusOr<std::string> ComputeSelfCheckInWorker(WorkerPool& workers, FileStore& files,
                                                     const PlanQuery& query);

std::unique_ptr<Advisor> NewWorkerAdvisor(WorkerPool& workers, FileStore& files,
                                          const PlanQuery& query);

}  // namespace kiln
