#pragma once

#include <filesystem>
#include <memory>
#include <mutex>
#include <stop_token>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "plan_format/support/digest.h"
#include "plan_format/support/periodic.h"
#include "server/support/gate.h"
#include "server/workers/job.pb.h"
#include "server/workers/worker_limits.h"

namespace kiln {

// Processes that do all that reads a model, so that a crash or a runaway costs only its own job.
// Thread-safe.
class WorkerPool {
 public:
  // After `stop`, jobs end as Unavailable.
  WorkerPool(WorkerLimits limits, std::stop_token stop);
  ~WorkerPool();

  // A worker that has just served `request` needs no model; a null digest matches none. A full
  // queue is an OverloadError, a broken limit ResourceExhausted, and a crash FailedPrecondition.
  // `watch` is called every few milliseconds while the job runs, and its error ends the job.
  using Watch = absl::FunctionRef<absl::Status()>;
  absl::StatusOr<jobs::Result> Run(const jobs::Job& job, const Digest& request,
                                   const ByteSource& model, const ByteSink& output,
                                   Watch watch = absl::OkStatus);

  // What Run would now say of its queue.
  absl::Status CheckRoom();
  const WorkerLimits& limits() const { return limits_; }
  // Running or waiting.
  int jobs() { return admitted_.inside(); }

 private:
  class Process;

  absl::StatusOr<std::unique_ptr<Process>> Take(const Digest& request);

  const WorkerLimits limits_;
  const std::stop_token stop_;
  Gate admitted_;
  Gate running_;
  std::mutex mutex_;
  // The longest idle first.
  std::vector<std::unique_ptr<Process>> idle_;
  Periodic reaper_;
};

}  // namespace kiln
