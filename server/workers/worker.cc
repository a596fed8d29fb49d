#include <poll.h>
#include <unistd.h>

#include <fstream>
#include <memory>
#include <thread>

#include "compiler/tuning/compilable.h"
#include "compiler/tuning/request.h"
#include "compiler/tuning/request_compiler.h"
#include "compiler/tuning/self_check.h"
#include "plan_format/plan/self_check.h"
#include "plan_format/protocol/wire.h"
#include "server/workers/jobs.h"

namespace kiln {
namespace {

absl::Status CheckFit(std::string_view model, const PlanOptions& options, std::string_view check) {
  KILN_ASSIGN_OR_RETURN(const std::string file, CompileForLargestDevice(model, options));
  KILN_ASSIGN_OR_RETURN(const Plan plan, DecodeIntactPlan(file));
  return SelfCheckInputs(check, plan).status();
}

class Worker {
 public:
  absl::Status ServeOne() {
    const auto patient = absl::OkStatus;
    KILN_ASSIGN_OR_RETURN(const std::string encoded, ReceiveFrame(STDIN_FILENO, patient));
    KILN_ASSIGN_OR_RETURN(std::string model, ReceiveFrame(STDIN_FILENO, patient));
    jobs::Job job;
    job.ParseFromString(encoded);
    if (!model.empty()) compiler_.reset();
    jobs::Result result;
    const absl::StatusOr<std::string> file = Do(job, std::move(model), result);
    result.set_code(file.status().raw_code());
    result.set_message(std::string(file.status().message()));
    result.set_keeps_compilation(compiler_ != nullptr);
    KILN_RETURN_IF_ERROR(SendFrame(STDIN_FILENO, result.SerializeAsString(), patient));
    return SendFrame(STDIN_FILENO, file.ok() ? std::string_view(*file) : "", patient);
  }

 private:
  absl::StatusOr<std::string> Do(const jobs::Job& job, std::string model, jobs::Result& result) {
    if (job.has_describe()) {
      KILN_ASSIGN_OR_RETURN(const auto inputs, DescribeModelInputs(model));
      ListToWire(inputs, result.mutable_inputs());
      KILN_ASSIGN_OR_RETURN(const auto signatures, DescribeModelSignatures(model));
      ListToWire(signatures, result.mutable_signatures());
      return DescribeSignature(model);
    }
    if (job.has_check_compilable()) {
      KILN_RETURN_IF_ERROR(CheckCompilable(model));
      return "";
    }
    KILN_ASSIGN_OR_RETURN(const PlanQuery query, FromWire(job.query()));
    if (job.has_self_check()) return ComputeSelfCheck(model, query.options);
    if (job.has_check_fit() || job.has_judge()) {
      KILN_RETURN_IF_ERROR(job.has_judge() ? JudgeGivenCheck(model, query.options, job.judge())
                                           : CheckFit(model, query.options, job.check_fit()));
      return "";
    }
    if (compiler_ == nullptr) {
      KILN_ASSIGN_OR_RETURN(
          compiler_, NewRequestCompiler(std::make_shared<std::string>(std::move(model)), query));
    }
    return Advise(job, RecordsFromWire(job.records()), result);
  }

  absl::StatusOr<std::string> Advise(const jobs::Job& job, const TuningRecords& records,
                                     jobs::Result& result) {
    if (job.has_build()) return compiler_->BuildPlan(records);
    if (job.has_build_check()) return compiler_->BuildCheck(records);
    if (job.has_can_interpret_whole()) {
      KILN_ASSIGN_OR_RETURN(const bool is_whole, compiler_->CanInterpretWhole());
      result.set_can_interpret_whole(is_whole);
      return "";
    }
    if (job.has_trial()) {
      const std::vector<std::string> configs(job.trial().configs().begin(),
                                             job.trial().configs().end());
      return compiler_->BuildTrial(records, job.trial().key(), configs);
    }
    if (job.has_propose()) {
      KILN_ASSIGN_OR_RETURN(const auto proposals,
                            compiler_->Propose(records, job.propose().max_configs()));
      ListToWire(proposals, result.mutable_proposals());
      return "";
    }
    KILN_ASSIGN_OR_RETURN(const auto measured,
                          ListFromWire<Measurement>(job.conclude().measurements()));
    KILN_ASSIGN_OR_RETURN(const auto concluded,
                          compiler_->Conclude(records, job.conclude().key(), measured));
    RecordsToWire(concluded, *result.mutable_records());
    return "";
  }

  std::unique_ptr<RequestCompiler> compiler_;
};

}  // namespace

void RunWorker() {
  // Calls come before compiles for the processor, and the kernel takes a worker first for memory.
  [[maybe_unused]] const int niceness = nice(10);
  std::ofstream("/proc/self/oom_score_adj") << 1000;
  std::thread([] {
    for (pollfd watched = {STDIN_FILENO, POLLRDHUP}; poll(&watched, 1, -1) < 0;) continue;
    _exit(0);
  }).detach();
  for (Worker worker; worker.ServeOne().ok();) continue;
  _exit(0);
}

}  // namespace kiln
