#include "executor/runtime/loaded_model.h"

#include <algorithm>
#include <functional>
#include <mutex>
#include <utility>

#include "absl/strings/str_cat.h"
#include "executor/runtime/buffer_contents.h"
#include "executor/runtime/io_port.h"
#include "executor/runtime/run_queue.h"
#include "plan_format/support/status_macros.h"

namespace kiln {
namespace {

absl::Status CheckIndex(const char* noun, int index, size_t count) {
  if (index >= 0 && index < count) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat("there is no ", noun, " ", index, ": the model has ", count));
}

OperationTime MedianTime(const std::vector<std::vector<OperationTime>>& traces, size_t operation) {
  std::vector<absl::Duration> starts;
  std::vector<absl::Duration> durations;
  for (const std::vector<OperationTime>& trace : traces) {
    starts.push_back(trace[operation].start);
    durations.push_back(trace[operation].duration);
  }
  return {Median(std::move(starts)), Median(std::move(durations))};
}

MemoryUse MeasureMemory(const Plan& plan) {
  MemoryUse use = {.constant_bytes = BufferBytes(plan, BufferRole::kConstants),
                   .intermediate_bytes = BufferBytes(plan, BufferRole::kArena),
                   .staging_bytes = BufferBytes(plan, BufferRole::kInputs) +
                                    BufferBytes(plan, BufferRole::kOutputs)};
  for (const Region& region : CallersRegions(plan)) {
    use.staging_bytes -= plan.buffers[region.buffer].size;
    use.external_bytes += region.size;
  }
  return use;
}

class LoadedModel final : public Model {
 public:
  LoadedModel(const Plan& plan, std::shared_ptr<Context> context,
              std::unique_ptr<Executable> executable)
      : context_(std::move(context)),
        executable_(std::move(executable)),
        contents_(plan, *executable_),
        queue_(*executable_, plan.operations.size()),
        inputs_(plan.inputs),
        outputs_(plan.outputs),
        checks_(plan.checks),
        verdicts_(checks_.messages.size()),
        memory_(MeasureMemory(plan)),
        operation_count_(plan.operations.size()) {
    for (int i = 0; i < inputs_.size(); ++i)
      input_ports_.emplace_back(*executable_, "input", i, inputs_[i]);
    for (int i = 0; i < outputs_.size(); ++i)
      output_ports_.emplace_back(*executable_, "output", i, outputs_[i]);
  }

  // The device may still be reading memory that the caller is about to free.
  ~LoadedModel() override {
    if (!queue_.is_idle() && !context_->is_lost()) executable_->Finish().IgnoreError();
  }

  absl::Status Initialize(const std::vector<Constant>& constants) {
    return Guarded([&] { return contents_.Initialize(constants); });
  }

  const std::vector<IoDefinition>& inputs() const override { return inputs_; }
  const std::vector<IoDefinition>& outputs() const override { return outputs_; }
  MemoryUse memory() const override { return memory_; }

  absl::Status BindInput(int index, const TensorObject& object) override {
    KILN_RETURN_IF_ERROR(CheckIndex("input", index, inputs_.size()));
    return Guarded([&] { return Bind(input_ports_[index], object); });
  }

  absl::Status BindOutput(int index, const TensorObject& object) override {
    KILN_RETURN_IF_ERROR(CheckIndex("output", index, outputs_.size()));
    return Guarded([&] { return Bind(output_ports_[index], object); });
  }

  absl::Status SetInput(int index, const Tensor& tensor) override {
    KILN_RETURN_IF_ERROR(CheckIndex("input", index, inputs_.size()));
    return WhenIdle([&] { return input_ports_[index].Set(tensor); });
  }

  absl::StatusOr<Tensor> GetOutput(int index) override {
    KILN_RETURN_IF_ERROR(CheckIndex("output", index, outputs_.size()));
    return WhenIdle([&]() -> absl::StatusOr<Tensor> {
      KILN_RETURN_IF_ERROR(FailedCheck());
      return output_ports_[index].Get();
    });
  }

  absl::Status RunWithin(absl::Duration timeout) override {
    const Deadline deadline(timeout);
    return Guarded([&] {
      KILN_RETURN_IF_ERROR(Begin(deadline, /*waits=*/deadline.is_never()));
      return Complete(deadline);
    });
  }

  absl::Status Start() override {
    return Guarded([&] { return Begin(Deadline(absl::InfiniteDuration()), /*waits=*/false); });
  }

  absl::StatusOr<bool> Wait(absl::Duration timeout) override {
    const Deadline deadline(timeout);
    return Guarded([&] { return Collect(deadline); });
  }

  void LimitWorkInFlight(uint32_t operations) override {
    const std::lock_guard lock(mutex_);
    queue_.set_limit(operations);
  }

  absl::Status ResetState() override {
    return WhenIdle([&] { return contents_.ResetState(); });
  }

  absl::StatusOr<std::vector<OperationTime>> Profile(int runs) override {
    if (runs < 1) return absl::InvalidArgumentError("profiling needs at least one run");
    return WhenIdle([&]() -> absl::StatusOr<std::vector<OperationTime>> {
      KILN_RETURN_IF_ERROR(CheckPorts(/*needs_values=*/false));
      KILN_RETURN_IF_ERROR(UploadInputs());
      // The first run warms the caches, and some drivers compile during it.
      KILN_RETURN_IF_ERROR(executable_->Trace().status());
      std::vector<std::vector<OperationTime>> traces;
      while (traces.size() < runs) {
        KILN_ASSIGN_OR_RETURN(traces.emplace_back(), executable_->Trace());
      }
      std::vector<OperationTime> medians(operation_count_);
      for (size_t i = 0; i < medians.size(); ++i) medians[i] = MedianTime(traces, i);
      return medians;
    });
  }

  absl::Status Poison() override {
    return WhenIdle([&] {
      for (IoPort& input : input_ports_) input.Unset();
      return contents_.Poison();
    });
  }

  absl::StatusOr<absl::Duration> TimeOperation(int index, int repeats) override {
    KILN_RETURN_IF_ERROR(CheckIndex("operation", index, operation_count_));
    if (repeats < 1) return absl::InvalidArgumentError("timing needs at least one repeat");
    return WhenIdle([&]() -> absl::StatusOr<absl::Duration> {
      KILN_RETURN_IF_ERROR(CheckPorts(/*needs_values=*/false));
      return executable_->Time(index, repeats);
    });
  }

 private:
  template <typename Action>
  std::invoke_result_t<Action> Guarded(Action action) {
    KILN_RETURN_IF_ERROR(executable_->CheckThread());
    const std::lock_guard lock(mutex_);
    return context_->UnlessLost(action);
  }

  template <typename Action>
  std::invoke_result_t<Action> WhenIdle(Action action) {
    return Guarded([&]() -> std::invoke_result_t<Action> {
      KILN_RETURN_IF_ERROR(Complete(Deadline(absl::InfiniteDuration())));
      return action();
    });
  }

  // The operations that are enqueued keep the GPU objects that they had.
  absl::Status Bind(IoPort& port, const TensorObject& object) {
    if (std::holds_alternative<CpuMemory>(object) ? has_uncollected_run_
                                                  : !queue_.is_all_submitted()) {
      return absl::FailedPreconditionError(
          "the last run still uses what is bound: wait for it first");
    }
    return port.Bind(object);
  }

  absl::Status CheckPorts(bool needs_values) const {
    for (const IoPort& input : input_ports_) KILN_RETURN_IF_ERROR(input.CheckReady(needs_values));
    for (const IoPort& output : output_ports_) {
      KILN_RETURN_IF_ERROR(output.CheckReady(false));
      for (const IoPort& other : input_ports_) KILN_RETURN_IF_ERROR(output.CheckApartFrom(other));
      for (const IoPort& other : output_ports_) KILN_RETURN_IF_ERROR(output.CheckApartFrom(other));
    }
    return absl::OkStatus();
  }

  absl::Status UploadInputs() {
    absl::Status status;
    for (IoPort& input : input_ports_) {
      if (status.ok()) status = input.Upload();
    }
    if (!status.ok()) executable_->Finish().IgnoreError();
    return status;
  }

  absl::Status Begin(const Deadline& deadline, bool waits) {
    KILN_RETURN_IF_ERROR(CheckPorts(/*needs_values=*/true));
    if (!queue_.has_room() || !verdicts_.empty() ||
        std::ranges::any_of(input_ports_, &IoPort::has_cpu_memory) ||
        std::ranges::any_of(output_ports_, &IoPort::has_cpu_memory)) {
      KILN_RETURN_IF_ERROR(Complete(deadline));
    }
    KILN_RETURN_IF_ERROR(UploadInputs());
    const absl::Status status = queue_.Start(waits);
    has_uncollected_run_ = status.ok();
    return status;
  }

  // Whether the last run has ended by the deadline, and its outputs have been delivered.
  absl::StatusOr<bool> Collect(const Deadline& deadline) {
    if (!has_uncollected_run_) return true;
    absl::StatusOr<bool> is_done = queue_.Advance(deadline);
    has_uncollected_run_ = is_done.ok() && !*is_done;
    if (!is_done.value_or(false)) return is_done;
    if (!verdicts_.empty()) {
      KILN_RETURN_IF_ERROR(executable_->Read(checks_.region, verdicts_.data()));
      KILN_RETURN_IF_ERROR(FailedCheck());
    }
    for (IoPort& output : output_ports_) KILN_RETURN_IF_ERROR(output.Download());
    return true;
  }

  // The first check that the last run failed.
  absl::Status FailedCheck() const {
    const auto failed = std::ranges::find_if(verdicts_, std::identity());
    if (failed == verdicts_.end()) return absl::OkStatus();
    return absl::OutOfRangeError(checks_.messages[failed - verdicts_.begin()]);
  }

  absl::Status Complete(const Deadline& deadline) {
    KILN_ASSIGN_OR_RETURN(const bool is_done, Collect(deadline));
    return is_done ? absl::OkStatus()
                   : absl::DeadlineExceededError("the run has not finished in time");
  }

  std::mutex mutex_;
  const std::shared_ptr<Context> context_;
  const std::unique_ptr<Executable> executable_;
  BufferContents contents_;
  RunQueue queue_;
  const std::vector<IoDefinition> inputs_;
  const std::vector<IoDefinition> outputs_;
  std::vector<IoPort> input_ports_;
  std::vector<IoPort> output_ports_;
  const Checks checks_;
  std::vector<int32_t> verdicts_;
  const MemoryUse memory_;
  const size_t operation_count_;
  bool has_uncollected_run_ = false;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Model>> LoadModel(const Plan& plan, std::shared_ptr<Context> context,
                                                 ProgramCache& cache,
                                                 const BinaryExchange& binaries) {
  KILN_ASSIGN_OR_RETURN(std::unique_ptr<Executable> executable,
                        context->UnlessLost([&] { return context->Load(plan, cache, binaries); }));
  auto model = std::make_unique<LoadedModel>(plan, std::move(context), std::move(executable));
  KILN_RETURN_IF_ERROR(model->Initialize(plan.constants));
  return model;
}

absl::StatusOr<std::vector<Tensor>> Model::Infer(std::span<const Tensor> tensors) {
  if (tensors.size() != inputs().size()) {
    return absl::InvalidArgumentError(
        absl::StrCat("the model takes ", inputs().size(), " input(s), but got ", tensors.size()));
  }
  for (int i = 0; i < tensors.size(); ++i) KILN_RETURN_IF_ERROR(SetInput(i, tensors[i]));
  KILN_RETURN_IF_ERROR(Run());
  std::vector<Tensor> results(outputs().size());
  for (int i = 0; i < results.size(); ++i) {
    KILN_ASSIGN_OR_RETURN(results[i], GetOutput(i));
  }
  return results;
}

}  // namespace kiln
