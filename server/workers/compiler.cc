#include "server/workers/compiler.h"

#include "plan_format/protocol/overload.h"
#include "plan_format/protocol/wire.h"
#include "server/workers/jobs.h"

namespace kiln {
namespace {

// `request` is as for WorkerPool::Run.
absl::StatusOr<jobs::Result> RunOnStored(WorkerPool& workers, FileStore& files,
                                         const PlanQuery& query, jobs::Job& job,
                                         const Digest& request, const ByteSink& output,
                                         WorkerPool::Watch watch = absl::OkStatus) {
  *job.mutable_query() = ToWire(query);
  job.set_spool_folder(files.spool_folder());
  const auto model = std::bind_front(&FileStore::Stream, &files, FileKind::kModel, query.model);
  return workers.Run(job, request, model, output, watch);
}

// For a job that no later one builds on.
absl::StatusOr<std::string> RunAlone(WorkerPool& workers, FileStore& files, const PlanQuery& query,
                                     jobs::Job job, WorkerPool::Watch watch = absl::OkStatus) {
  std::string file;
  KILN_RETURN_IF_ERROR(
      RunOnStored(workers, files, query, job, {}, AppendingTo(file), watch).status());
  return file;
}

class WorkerCompiler : public RequestCompiler {
 public:
  WorkerCompiler(WorkerPool& workers, FileStore& files, PlanQuery query)
      : workers_(workers), files_(files), query_(std::move(query)) {}

  absl::Status WritePlan(const TuningRecords& records, const ByteSink& sink) override {
    jobs::Job job;
    job.mutable_build();
    return Run(job, records, sink).status();
  }

  absl::StatusOr<bool> CanInterpretWhole() override {
    jobs::Job job;
    job.mutable_can_interpret_whole();
    KILN_ASSIGN_OR_RETURN(const jobs::Result result, Run(job, {}));
    return result.can_interpret_whole();
  }

  absl::StatusOr<std::string> BuildCheck(const TuningRecords& records) override {
    return BuildCheckInWorker(workers_, files_, query_, records, absl::OkStatus);
  }

  absl::StatusOr<std::vector<TuningTask>> Propose(const TuningRecords& records,
                                                  uint32_t max_configs) override {
    jobs::Job job;
    job.mutable_propose()->set_max_configs(max_configs);
    KILN_ASSIGN_OR_RETURN(const jobs::Result result, Run(job, records));
    return ListFromWire<TuningTask>(result.proposals());
  }

  absl::Status WriteTrial(const TuningRecords& records, const std::string& key,
                          std::span<const std::string> configs, const ByteSink& sink) override {
    jobs::Job job;
    job.mutable_trial()->set_key(key);
    job.mutable_trial()->mutable_configs()->Add(configs.begin(), configs.end());
    return Run(job, records, sink).status();
  }

  absl::StatusOr<TuningRecords> Conclude(const TuningRecords& records, const std::string& key,
                                         std::span<const Measurement> measurements) override {
    jobs::Job job;
    job.mutable_conclude()->set_key(key);
    ListToWire(measurements, job.mutable_conclude()->mutable_measurements());
    KILN_ASSIGN_OR_RETURN(const jobs::Result result, Run(job, records));
    return RecordsFromWire(result.records());
  }

 private:
  absl::StatusOr<jobs::Result> Run(jobs::Job& job, const TuningRecords& records,
                                   const ByteSink& output = Discard) {
    RecordsToWire(records, *job.mutable_records());
    return RunOnStored(workers_, files_, query_, job, RequestKey(query_), output);
  }

  WorkerPool& workers_;
  FileStore& files_;
  const PlanQuery query_;
};

}  // namespace

absl::StatusOr<DescribedModel> DescribeInWorker(WorkerPool& workers, FileStore& files,
                                                const ByteSource& model) {
  jobs::Job job;
  job.mutable_describe();
  job.set_spool_folder(files.spool_folder());
  DescribedModel described;
  KILN_ASSIGN_OR_RETURN(const jobs::Result result,
                        workers.Run(job, {}, model, AppendingTo(described.signature)));
  *described.member.mutable_inputs() = result.inputs();
  *described.member.mutable_signatures() = result.signatures();
  return described;
}

absl::StatusOr<std::string> ComputeSelfCheckInWorker(WorkerPool& workers, FileStore& files,
                                                     const PlanQuery& query,
                                                     WorkerPool::Watch watch) {
  jobs::Job job;
  job.mutable_self_check();
  return RunAlone(workers, files, query, job, watch);
}

absl::StatusOr<std::string> BuildCheckInWorker(WorkerPool& workers, FileStore& files,
                                               const PlanQuery& query, const TuningRecords& records,
                                               WorkerPool::Watch watch) {
  jobs::Job job;
  job.mutable_build_check();
  RecordsToWire(records, *job.mutable_records());
  return RunAlone(workers, files, query, job, watch);
}

absl::Status CheckCompilableInWorker(WorkerPool& workers, FileStore& files,
                                     const PlanQuery& query) {
  jobs::Job job;
  job.mutable_check_compilable();
  return RunAlone(workers, files, query, job).status();
}

absl::Status ExamineGivenCheckInWorker(WorkerPool& workers, FileStore& files, const Digest& model,
                                       const PlanOptions& options, const std::string& check) {
  const PlanQuery query = {.model = model, .options = options};
  jobs::Job job;
  job.set_check_fit(check);
  KILN_RETURN_IF_ERROR(RunAlone(workers, files, query, job).status());
  job.set_judge(check);
  absl::Status verdict = RunAlone(workers, files, query, job).status();
  if (absl::IsResourceExhausted(verdict) && !RetryAfterOf(verdict)) return absl::OkStatus();
  if (!absl::IsDataLoss(verdict)) return verdict;
  return absl::InvalidArgumentError(absl::StrCat(
      "the model does not give --check-output for --check-input: ", verdict.message()));
}

std::unique_ptr<RequestCompiler> NewWorkerCompiler(WorkerPool& workers, FileStore& files,
                                                   const PlanQuery& query) {
  return std::make_unique<WorkerCompiler>(workers, files, query);
}

}  // namespace kiln
