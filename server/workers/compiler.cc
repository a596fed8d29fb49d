#include "server/workers/compiler.h"

#include "plan_format/service/wire.h"
#include "server/workers/jobs.h"

namespace kiln {
namespace {

class WorkerAdvisor : public Advisor {
 public:
  WorkerAdvisor(WorkerPool& workers, FileStore& files, PlanQuery query)
      : workers_(workers), files_(files), query_(std::move(query)) {}

  absl::StatusOr<std::string> BuildPlan(const RecordsOfClass& records) override {
    jobs::Job job;
    job.mutable_build();
    KILN_ASSIGN_OR_RETURN(JobOutput output, Run(job, records));
    return std::move(output.file);
  }

  absl::StatusOr<std::vector<Proposal>> Propose(const RecordsOfClass& records,
                                                uint32_t max_configs) override {
    jobs::Job job;
    job.mutable_propose()->set_max_configs(max_configs);
    KILN_ASSIGN_OR_RETURN(const JobOutput output, Run(job, records));
    return ListFromWire<Proposal>(output.result.proposals());
  }

  absl::StatusOr<std::string> BuildTrial(const RecordsOfClass& records, const std::string& key,
                                         std::span<const std::string> configs) override {
    jobs::Job job;
    job.mutable_trial()->set_key(key);
    job.mutable_trial()->mutable_configs()->Add(configs.begin(), configs.end());
    KILN_ASSIGN_OR_RETURN(JobOutput output, Run(job, records));
    return std::move(output.file);
  }

  absl::StatusOr<RecordsOfClass> Conclude(const RecordsOfClass& records, const std::string& key,
                                          std::span<const Measurement> measurements) override {
    jobs::Job job;
    job.mutable_conclude()->set_key(key);
    ListToWire(measurements, job.mutable_conclude()->mutable_measurements());
    KILN_ASSIGN_OR_RETURN(const JobOutput output, Run(job, records));
    return RecordsFromWire(output.result.records());
  }

 private:
  absl::StatusOr<JobOutput> Run(jobs::Job& job, const RecordsOfClass& records) {
    *job.mutable_query() = ToWire(query_);
    RecordsToWire(records, *job.mutable_records());
    return workers_.Run(job, RequestKey(query_),
                        [&] { return files_.Read(FileKind::kModel, query_.model); });
  }

  WorkerPool& workers_;
  FileStore& files_;
  const PlanQuery query_;
};

}  // namespace

absl::StatusOr<DescribedModel> DescribeInWorker(WorkerPool& workers,
                                                WorkerPool::ReadModel read_model) {
  jobs::Job job;
  job.mutable_describe();
  KILN_ASSIGN_OR_RETURN(const JobOutput output, workers.Run(job, {}, read_model));
  DescribedModel described = {.signature = output.file};
  *described.member.mutable_inputs() = output.result.inputs();
  return described;
}

absl::StatusOr<std::string> ComputeSelfCheckInWorker(WorkerPool& workers, FileStore& files,
                                                     const PlanQuery& query) {
  jobs::Job job;
  job.mutable_self_check();
  *job.mutable_query() = ToWire(query);
  KILN_ASSIGN_OR_RETURN(JobOutput output, workers.Run(job, {}, [&] {
    return files.Read(FileKind::kModel, query.model);
  }));
  return std::move(output.file);
}

std::unique_ptr<Advisor> NewWorkerAdvisor(WorkerPool& workers, FileStore& files,
                                          const PlanQuery& query) {
  return std::make_unique<WorkerAdvisor>(workers, files, query);
}

}  // namespace kiln
