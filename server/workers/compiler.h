#pragma once

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "compiler/tuning/request_compiler.h"
#include "plan_format/protocol/messages.h"
#include "server/catalog/releases.h"
#include "server/storage/file_store.h"
#include "server/workers/pool.h"

// The functions of compiler/tuning, run by workers. NotFound means that the store lacks the
// model.
namespace kiln {

// Refuses a file that is no model. The member has only its inputs and signatures.
absl::StatusOr<DescribedModel> DescribeInWorker(WorkerPool& workers, FileStore& files,
                                                const ByteSource& model);

absl::StatusOr<std::string> ComputeSelfCheckInWorker(WorkerPool& workers, FileStore& files,
                                                     const PlanQuery& query,
                                                     WorkerPool::Watch watch);
absl::StatusOr<std::string> BuildCheckInWorker(WorkerPool& workers, FileStore& files,
                                               const PlanQuery& query, const TuningRecords& records,
                                               WorkerPool::Watch watch);

absl::Status CheckCompilableInWorker(WorkerPool& workers, FileStore& files, const PlanQuery& query);

// Refuses a publisher's self-check unless the model compiles at its shapes, takes its inputs and
// gives its outputs. The last is left to the devices if interpreting is past the server's limits.
absl::Status ExamineGivenCheckInWorker(WorkerPool& workers, FileStore& files, const Digest& model,
                                       const PlanOptions& options, const std::string& check);

std::unique_ptr<RequestCompiler> NewWorkerCompiler(WorkerPool& workers, FileStore& files,
                                                   const PlanQuery& query);

}  // namespace kiln
