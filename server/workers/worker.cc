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
#include "server/storage/spool.h"
#include "server/workers/jobs.h"

namespace kiln {
namespace {

absl::Status CheckFit(std::string_view model, const PlanOptions& options, std::string_view check) {
  KILN_ASSIGN_OR_RETURN(const Plan plan, CompileForLargestDevice(model, options));
  return SelfCheckInputs(check, plan).status();
}

absl::Status Give(const absl::StatusOr<std::string>& file, const ByteSink& output) {
  return file.ok() ? output(*file) : file.status();
}

class Worker {
 public:
  absl::Status ServeOne() {
    const auto patient = absl::OkStatus;
    KILN_ASSIGN_OR_RETURN(const std::string encoded, ReceiveFrame(STDIN_FILENO, patient));
    jobs::Job job;
    job.ParseFromString(encoded);
    const absl::StatusOr<SharedBytes> model = SpoolOnServer(
        job.spool_folder(),
        [&](const ByteSink& sink) { return ReceiveFile(STDIN_FILENO, sink, patient); });
    if (!model.ok() || model->size() > 0) compiler_.reset();
    jobs::Result result;
    const auto work = [&](const ByteSink& output) {
      const absl::Status status = model.ok() ? Do(job, *model, result, output) : model.status();
      result.set_code(status.raw_code());
      result.set_message(std::string(status.message()));
      return absl::OkStatus();
    };
    KILN_RETURN_IF_ERROR(SendFile(STDIN_FILENO, work, patient));
    result.set_keeps_compilation(compiler_ != nullptr);
    return SendFrame(STDIN_FILENO, result.SerializeAsString(), patient);
  }

 private:
  absl::Status Do(const jobs::Job& job, const SharedBytes& file, jobs::Result& result,
                  const ByteSink& output) {
    const std::string_view model = file.view();
    if (job.has_describe()) {
      KILN_ASSIGN_OR_RETURN(const auto inputs, DescribeModelInputs(model));
      ListToWire(inputs, result.mutable_inputs());
      KILN_ASSIGN_OR_RETURN(const auto signatures, DescribeModelSignatures(model));
      ListToWire(signatures, result.mutable_signatures());
      return Give(DescribeSignature(model), output);
    }
    KILN_ASSIGN_OR_RETURN(const PlanQuery query, FromWire(job.query()));
    if (job.has_check_compilable()) return CheckCompilable(model, query.options);
    if (job.has_self_check()) return Give(ComputeSelfCheck(model, query.options), output);
    if (job.has_check_fit()) return CheckFit(model, query.options, job.check_fit());
    if (job.has_judge()) return JudgeGivenCheck(model, query.options, job.judge());
    if (compiler_ == nullptr) {
      KILN_ASSIGN_OR_RETURN(compiler_, NewRequestCompiler(file, query));
    }
    return Advise(job, RecordsFromWire(job.records()), result, output);
  }

  absl::Status Advise(const jobs::Job& job, const TuningRecords& records, jobs::Result& result,
                      const ByteSink& output) {
    if (job.has_build()) return compiler_->WritePlan(records, output);
    if (job.has_build_check()) return Give(compiler_->BuildCheck(records), output);
    if (job.has_can_interpret_whole()) {
      KILN_ASSIGN_OR_RETURN(const bool is_whole, compiler_->CanInterpretWhole());
      result.set_can_interpret_whole(is_whole);
      return absl::OkStatus();
    }
    if (job.has_trial()) {
      const std::vector<std::string> configs(job.trial().configs().begin(),
                                             job.trial().configs().end());
      return compiler_->WriteTrial(records, job.trial().key(), configs, output);
    }
    if (job.has_propose()) {
      KILN_ASSIGN_OR_RETURN(const auto proposals,
                            compiler_->Propose(records, job.propose().max_configs()));
      ListToWire(proposals, result.mutable_proposals());
      return absl::OkStatus();
    }
    KILN_ASSIGN_OR_RETURN(const auto measured,
                          ListFromWire<Measurement>(job.conclude().measurements()));
    KILN_ASSIGN_OR_RETURN(const auto concluded,
                          compiler_->Conclude(records, job.conclude().key(), measured));
    RecordsToWire(concluded, *result.mutable_records());
    return absl::OkStatus();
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
