#include "executor/runtime/loaded_model.h"

#include <algorithm>
#include <functional>
#include <mutex>
#include <utility>

#include "absl/strings/str_cat.h"
#include "executor/runtime/bucketed_model.h"
#include "executor/runtime/buffer_contents.h"
#include "executor/runtime/cache_turns.h"
#include "executor/runtime/io_port.h"
#include "executor/runtime/lengths.h"
#include "executor/runtime/run_queue.h"
#include "plan_format/plan/entry_points.h"
#include "plan_format/plan/features.h"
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
                                    BufferBytes(plan, BufferRole::kOutputs),
                   .cache_bytes = BufferBytes(plan, BufferRole::kCache)};
  for (const Region& region : CallersRegions(plan)) {
    use.staging_bytes -= plan.buffers[region.buffer].size;
    use.external_bytes += region.size;
  }
  return use;
}

absl::Status CheckRunsWithoutHost(const EntryPoint& entry) {
  const auto refuse = [](const std::string& cause) {
    return absl::FailedPreconditionError(
        "the run cannot be recorded, since the host takes part in it: " + cause);
  };
  for (const auto* definitions : {&entry.inputs, &entry.outputs}) {
    const auto on_cpu =
        std::ranges::find(*definitions, ObjectType::kCpuMemory, &IoDefinition::object);
    if (on_cpu != definitions->end()) return refuse("'" + on_cpu->name + "' is in CPU memory");
  }
  if (!entry.checks.messages.empty())
    return refuse("it reports failures such as '" + entry.checks.messages[0] + "'");
  if (!entry.dimensions.empty())
    return refuse("it follows the length of '" + entry.dimensions[0].name + "'");
  const auto ends_on_data = [](const Loop& loop) { return loop.condition.size > 0; };
  if (std::ranges::any_of(entry.loops, ends_on_data)) return refuse("a loop ends on data");
  return absl::OkStatus();
}

class LoadedModel;

// What the models of one plan's entry points share.
struct SharedPlan {
  struct Entry {
    // Of its operations among the executable's.
    size_t offset = 0;
    // Whether any model has used its inputs and outputs, and the last that did, if it still lives.
    bool was_used = false;
    const LoadedModel* user = nullptr;
  };

  SharedPlan(const Plan& joined, std::vector<EntryPoint> all, std::shared_ptr<Context> device,
             std::unique_ptr<Executable> loaded)
      : context(std::move(device)),
        executable(std::move(loaded)),
        contents(joined, *executable),
        caches(*executable, contents),
        memory(MeasureMemory(joined)),
        tokens_in_context(joined.context),
        entry_points(std::move(all)) {
    size_t offset = 0;
    for (const EntryPoint& entry : entry_points) {
      entries.push_back({offset});
      offset += entry.operations.size();
    }
  }

  std::mutex mutex;
  const std::shared_ptr<Context> context;
  const std::unique_ptr<Executable> executable;
  BufferContents contents;
  CacheTurns caches;
  const MemoryUse memory;
  const uint32_t tokens_in_context;
  const std::vector<EntryPoint> entry_points;
  // One for each of those.
  std::vector<Entry> entries;
  // The only model that may have a run under way, since they all work in one arena.
  LoadedModel* current = nullptr;
};

// A cache of the plan, for as long as any model has it.
struct CacheLease {
  explicit CacheLease(std::shared_ptr<SharedPlan> of) : plan(std::move(of)) {
    const std::lock_guard lock(plan->mutex);
    id = plan->caches.Add();
  }
  CacheLease(const CacheLease&) = delete;
  CacheLease& operator=(const CacheLease&) = delete;
  ~CacheLease() {
    const std::lock_guard lock(plan->mutex);
    plan->caches.Remove(id);
  }

  const std::shared_ptr<SharedPlan> plan;
  CacheTurns::Id id = 0;
};

class LoadedModel final : public Model {
 public:
  LoadedModel(std::shared_ptr<const CacheLease> cache, size_t index)
      : cache_(std::move(cache)),
        shared_(cache_->plan.get()),
        executable_(*shared_->executable),
        entry_point_(shared_->entry_points[index]),
        entry_(shared_->entries[index]),
        queue_(executable_, entry_.offset, entry_point_),
        lengths_(executable_, entry_point_.dimensions),
        verdicts_(entry_point_.checks.messages.size()) {
    for (int i = 0; i < inputs().size(); ++i)
      input_ports_.emplace_back(executable_, "input", i, inputs()[i], entry_point_.dimensions);
    for (int i = 0; i < outputs().size(); ++i)
      output_ports_.emplace_back(executable_, "output", i, outputs()[i], entry_point_.dimensions);
  }

  // The device may still be reading memory that the caller is about to free.
  ~LoadedModel() override {
    const std::lock_guard lock(shared_->mutex);
    if (!queue_.is_idle() && !shared_->context->is_lost()) {
      // Half a run would leave the other entry points half a change of state.
      if (cache_.use_count() > 1) queue_.Advance(Deadline(absl::InfiniteDuration())).IgnoreError();
      executable_.Finish().IgnoreError();
    }
    if (shared_->current == this) shared_->current = nullptr;
    if (entry_.user == this) entry_.user = nullptr;
  }

  absl::Status Initialize(const std::vector<Constant>& constants) {
    return Guarded([&] { return shared_->contents.Initialize(constants); });
  }

  const std::vector<IoDefinition>& inputs() const override { return entry_point_.inputs; }
  const std::vector<IoDefinition>& outputs() const override { return entry_point_.outputs; }
  MemoryUse memory() const override { return shared_->memory; }

  absl::StatusOr<std::unique_ptr<Model>> OpenEntryPoint(const std::string& name) override {
    KILN_ASSIGN_OR_RETURN(const size_t index, FindEntryPoint(shared_->entry_points, name));
    KILN_RETURN_IF_ERROR(CheckRuns(shared_->entry_points[index]));
    return Open(cache_, index);
  }

  absl::StatusOr<LanguageModels> OpenOnNewCache() override {
    if (shared_->tokens_in_context == 0) return Model::OpenOnNewCache();
    const auto cache = std::make_shared<const CacheLease>(cache_->plan);
    LanguageModels models = {shared_->tokens_in_context};
    for (size_t i = 0; i < shared_->entry_points.size(); ++i) {
      const EntryPoint& entry = shared_->entry_points[i];
      if (entry.refusal.empty()) models.by_name[entry.name] = Open(cache, i);
    }
    return models;
  }

  static std::unique_ptr<Model> Open(const std::shared_ptr<const CacheLease>& cache, size_t index) {
    const SharedPlan* shared = cache->plan.get();
    std::vector<std::unique_ptr<Model>> buckets;
    for (size_t i = 0; i < shared->entry_points.size(); ++i) {
      const EntryPoint& entry = shared->entry_points[i];
      if (entry.bucket_of == index && entry.refusal.empty() &&
          shared->entry_points[index].refusal.empty()) {
        buckets.push_back(std::make_unique<LoadedModel>(cache, i));
      }
    }
    return WithBuckets(std::make_unique<LoadedModel>(cache, index), std::move(buckets));
  }

  absl::Status BindInput(int index, const TensorObject& object) override {
    KILN_RETURN_IF_ERROR(CheckIndex("input", index, inputs().size()));
    return Guarded([&] { return Bind(input_ports_[index], object); });
  }

  absl::Status BindOutput(int index, const TensorObject& object) override {
    KILN_RETURN_IF_ERROR(CheckIndex("output", index, outputs().size()));
    return Guarded([&] { return Bind(output_ports_[index], object); });
  }

  absl::Status SetInputShape(int index, std::span<const int64_t> shape) override {
    KILN_RETURN_IF_ERROR(CheckIndex("input", index, inputs().size()));
    return Guarded([&] { return input_ports_[index].SetShape(shape); });
  }

  absl::Status GetOutputShape(int index, std::span<int64_t> shape) override {
    KILN_RETURN_IF_ERROR(CheckIndex("output", index, outputs().size()));
    if (shape.size() != outputs()[index].shape.size()) {
      return absl::InvalidArgumentError(
          absl::StrCat("output ", index, " has rank ", outputs()[index].shape.size()));
    }
    return Guarded([&] {
      KILN_RETURN_IF_ERROR(Complete(Deadline(absl::InfiniteDuration())));
      std::ranges::copy(output_ports_[index].shape(), shape.begin());
      return FailedCheck();
    });
  }

  absl::Status SetInput(int index, const Tensor& tensor) override {
    KILN_RETURN_IF_ERROR(CheckIndex("input", index, inputs().size()));
    return WhenIdle([&] { return input_ports_[index].Set(tensor); });
  }

  absl::StatusOr<Tensor> GetOutput(int index) override {
    KILN_RETURN_IF_ERROR(CheckIndex("output", index, outputs().size()));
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

  absl::Status StartBetween(const Semaphores& semaphores) override {
    const Deadline never(absl::InfiniteDuration());
    const auto order = [&] {
      if (semaphores.waits.empty() && semaphores.signals.empty()) return absl::OkStatus();
      return executable_.Order({.waits = semaphores.waits});
    };
    return Guarded([&] {
      KILN_RETURN_IF_ERROR(Begin(never, /*waits=*/false, order));
      if (semaphores.signals.empty()) return absl::OkStatus();
      // What waits for the signal must not wait for ever because the run has failed a check.
      absl::Status status = queue_.is_all_submitted() ? absl::OkStatus() : Complete(never);
      status.Update(executable_.Order({.signals = semaphores.signals}));
      if (queue_.is_idle()) status.Update(executable_.Finish());
      return status;
    });
  }

  absl::Status StartFenced(int ready, int* done) override {
    const Deadline never(absl::InfiniteDuration());
    const auto order = [&] { return executable_.AwaitFence(ready); };
    return Guarded([&] {
      KILN_RETURN_IF_ERROR(Begin(never, /*waits=*/false, order));
      if (done == nullptr) return absl::OkStatus();
      if (!queue_.is_all_submitted()) KILN_RETURN_IF_ERROR(Complete(never));
      KILN_ASSIGN_OR_RETURN(*done, executable_.MakeFence());
      return absl::OkStatus();
    });
  }

  absl::StatusOr<Recording> Record(void* command_buffer) override {
    return Guarded([&]() -> absl::StatusOr<Recording> {
      KILN_RETURN_IF_ERROR(CheckRunsWithoutHost(entry_point_));
      KILN_RETURN_IF_ERROR(TakeTurn(Deadline(absl::InfiniteDuration())));
      KILN_RETURN_IF_ERROR(CheckPorts(/*needs_values=*/true));
      LaunchOrder order(entry_point_.operations.size(), entry_point_.loops);
      order.Restart();
      Recording recording;
      do {
        const auto [first, end] = order.Take(SIZE_MAX);
        KILN_ASSIGN_OR_RETURN(recording, executable_.Record(entry_.offset + first,
                                                            entry_.offset + end, command_buffer));
      } while (!order.has_ended());
      return recording;
    });
  }

  absl::StatusOr<bool> Wait(absl::Duration timeout) override {
    const Deadline deadline(timeout);
    return Guarded([&] { return Collect(deadline); });
  }

  void LimitWorkInFlight(uint32_t operations) override {
    const std::lock_guard lock(shared_->mutex);
    queue_.set_limit(operations);
  }

  absl::Status ResetState() override {
    return WhenIdle([&] { return shared_->contents.ResetState(); });
  }

  absl::StatusOr<std::vector<OperationTime>> Profile(int runs) override {
    if (runs < 1) return absl::InvalidArgumentError("profiling needs at least one run");
    return WhenIdle([&]() -> absl::StatusOr<std::vector<OperationTime>> {
      KILN_RETURN_IF_ERROR(CheckPorts(/*needs_values=*/false));
      KILN_RETURN_IF_ERROR(UploadInputs());
      // The first run warms the caches, and some drivers compile during it.
      KILN_RETURN_IF_ERROR(Trace().status());
      std::vector<std::vector<OperationTime>> traces;
      while (traces.size() < runs) {
        KILN_ASSIGN_OR_RETURN(traces.emplace_back(), Trace());
      }
      std::vector<OperationTime> medians(entry_point_.operations.size());
      for (size_t i = 0; i < medians.size(); ++i) medians[i] = MedianTime(traces, i);
      return medians;
    });
  }

  absl::Status Poison() override {
    return WhenIdle([&] {
      for (IoPort& input : input_ports_) input.Unset();
      lengths_.ForgetUploads();
      return shared_->contents.Poison();
    });
  }

  absl::Status RunOperation(int index) override {
    return WithOperation(index, [&](size_t operation) {
      return executable_.Submit(operation, operation + 1, Then::kWait);
    });
  }

  absl::StatusOr<absl::Duration> TimeOperation(int index, int repeats) override {
    if (repeats < 1) return absl::InvalidArgumentError("timing needs at least one repeat");
    return WithOperation(index, [&](size_t operation) {
      return executable_.Time(static_cast<int>(operation), repeats);
    });
  }

 private:
  template <typename Action>
  std::invoke_result_t<Action> Guarded(Action action) {
    KILN_RETURN_IF_ERROR(executable_.CheckThread());
    const std::lock_guard lock(shared_->mutex);
    return shared_->context->UnlessLost(action);
  }

  template <typename Action>
  std::invoke_result_t<Action> WhenIdle(Action action) {
    return Guarded([&]() -> std::invoke_result_t<Action> {
      const Deadline never(absl::InfiniteDuration());
      KILN_RETURN_IF_ERROR(TakeTurn(never));
      KILN_RETURN_IF_ERROR(Complete(never));
      return action();
    });
  }

  // Readies an operation to be launched alone, and gives `action` its index in the executable.
  template <typename Action>
  std::invoke_result_t<Action, size_t> WithOperation(int index, Action action) {
    KILN_RETURN_IF_ERROR(CheckIndex("operation", index, entry_point_.operations.size()));
    return WhenIdle([&]() -> std::invoke_result_t<Action, size_t> {
      KILN_RETURN_IF_ERROR(CheckPorts(/*needs_values=*/false));
      KILN_RETURN_IF_ERROR(lengths_.Upload(input_ports_));
      return action(entry_.offset + index);
    });
  }

  // Ends the run of the model that had the device, and takes this entry point's inputs and outputs
  // over from any other model of it.
  absl::Status TakeTurn(const Deadline& deadline) {
    if (LoadedModel* other = shared_->current; other != nullptr && other != this) {
      const absl::StatusOr<bool> is_done = other->Collect(deadline);
      if (IsDeviceLost(is_done.status())) return is_done.status();
      other->unreported_failure_ = is_done.status();
      if (!is_done.value_or(true)) {
        return absl::DeadlineExceededError("the run of another signature has not finished in time");
      }
    }
    if (std::exchange(shared_->current, this) != this) lengths_.ForgetUploads();
    if (shared_->memory.cache_bytes > 0 && !shared_->caches.is_in_use(cache_->id)) {
      KILN_RETURN_IF_ERROR(shared_->caches.Use(cache_->id));
    }
    if (entry_.user != this && std::exchange(entry_.was_used, true)) {
      entry_.user = nullptr;
      for (IoPort& port : input_ports_) KILN_RETURN_IF_ERROR(port.Reclaim());
      for (IoPort& port : output_ports_) KILN_RETURN_IF_ERROR(port.Reclaim());
    }
    entry_.user = this;
    return absl::OkStatus();
  }

  absl::StatusOr<std::vector<OperationTime>> Trace() {
    return executable_.Trace(entry_.offset, entry_.offset + entry_point_.operations.size());
  }

  // The operations that are enqueued keep the GPU objects that they had.
  absl::Status Bind(IoPort& port, const TensorObject& object) {
    if (std::holds_alternative<CpuMemory>(object) ? has_uncollected_run_
                                                  : !queue_.is_all_submitted()) {
      return absl::FailedPreconditionError(
          "the last run still uses what is bound: wait for it first");
    }
    if (!std::holds_alternative<CpuMemory>(object) && entry_.user != this) {
      KILN_RETURN_IF_ERROR(TakeTurn(Deadline(absl::InfiniteDuration())));
    }
    return port.Bind(object);
  }

  absl::Status CheckPorts(bool needs_values) const {
    KILN_RETURN_IF_ERROR(CheckRuns(entry_point_));
    for (const IoPort& input : input_ports_) KILN_RETURN_IF_ERROR(input.CheckReady(needs_values));
    for (const IoPort& output : output_ports_) {
      KILN_RETURN_IF_ERROR(output.CheckReady(false));
      for (const IoPort& other : input_ports_) KILN_RETURN_IF_ERROR(output.CheckApartFrom(other));
      for (const IoPort& other : output_ports_) KILN_RETURN_IF_ERROR(output.CheckApartFrom(other));
    }
    return absl::OkStatus();
  }

  absl::Status UploadInputs() {
    absl::Status status = lengths_.Upload(input_ports_);
    for (IoPort& input : input_ports_) {
      if (status.ok()) status = input.Upload();
    }
    if (!status.ok()) executable_.Finish().IgnoreError();
    return status;
  }

  // `order` enqueues what the run's kernels wait for.
  absl::Status Begin(const Deadline& deadline, bool waits,
                     absl::FunctionRef<absl::Status()> order = absl::OkStatus) {
    KILN_RETURN_IF_ERROR(TakeTurn(deadline));
    KILN_RETURN_IF_ERROR(CheckPorts(/*needs_values=*/true));
    if (!queue_.has_room() || !verdicts_.empty() ||
        std::ranges::any_of(input_ports_, &IoPort::has_cpu_memory) ||
        std::ranges::any_of(output_ports_, &IoPort::has_cpu_memory)) {
      KILN_RETURN_IF_ERROR(Complete(deadline));
    }
    KILN_RETURN_IF_ERROR(UploadInputs());
    if (const absl::Status ordered = order(); !ordered.ok()) {
      // The uploads may still be reading the caller's memory.
      executable_.Finish().IgnoreError();
      return ordered;
    }
    const absl::Status status = queue_.Start(waits);
    has_uncollected_run_ = status.ok();
    return status;
  }

  // Whether the last run has ended by the deadline, and its outputs have been delivered.
  absl::StatusOr<bool> Collect(const Deadline& deadline) {
    KILN_RETURN_IF_ERROR(std::exchange(unreported_failure_, absl::OkStatus()));
    if (!has_uncollected_run_) return true;
    absl::StatusOr<bool> is_done = queue_.Advance(deadline);
    has_uncollected_run_ = is_done.ok() && !*is_done;
    if (!is_done.value_or(false)) return is_done;
    if (!verdicts_.empty()) {
      KILN_RETURN_IF_ERROR(executable_.Read(entry_point_.checks.region, verdicts_.data()));
      KILN_RETURN_IF_ERROR(FailedCheck());
    }
    KILN_RETURN_IF_ERROR(lengths_.Download(output_ports_));
    for (IoPort& output : output_ports_) KILN_RETURN_IF_ERROR(output.Download());
    return true;
  }

  // The first check that the last run failed.
  absl::Status FailedCheck() const {
    const auto failed = std::ranges::find_if(verdicts_, std::identity());
    if (failed == verdicts_.end()) return absl::OkStatus();
    return absl::OutOfRangeError(entry_point_.checks.messages[failed - verdicts_.begin()]);
  }

  absl::Status Complete(const Deadline& deadline) {
    KILN_ASSIGN_OR_RETURN(const bool is_done, Collect(deadline));
    return is_done ? absl::OkStatus()
                   : absl::DeadlineExceededError("the run has not finished in time");
  }

  const std::shared_ptr<const CacheLease> cache_;
  SharedPlan* const shared_;
  Executable& executable_;
  const EntryPoint& entry_point_;
  SharedPlan::Entry& entry_;
  RunQueue queue_;
  Lengths lengths_;
  std::vector<IoPort> input_ports_;
  std::vector<IoPort> output_ports_;
  std::vector<int32_t> verdicts_;
  bool has_uncollected_run_ = false;
  // Of a run that another model waited for. The next wait for it reports this.
  absl::Status unreported_failure_;
};

// A library that lacks what only a later entry point needs still runs the others.
absl::StatusOr<std::vector<EntryPoint>> RunnableEntryPoints(const Plan& plan) {
  const std::vector<std::string> runnable = RunnableFeatures();
  KILN_RETURN_IF_ERROR(CheckFeatures(FeaturesOf(plan), runnable));
  std::vector<EntryPoint> entries = EntryPointsOf(plan);
  for (EntryPoint& entry : entries) {
    const absl::Status status = CheckFeatures(FeaturesOf(entry), runnable);
    if (!status.ok()) entry.refusal = std::string(status.message());
  }
  return entries;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Model>> LoadModel(const Plan& plan, std::shared_ptr<Context> context,
                                                 ProgramCache& cache,
                                                 const BinaryExchange& binaries) {
  KILN_ASSIGN_OR_RETURN(std::vector<EntryPoint> entries, RunnableEntryPoints(plan));
  const Plan joined = JoinEntryPoints(plan);
  KILN_ASSIGN_OR_RETURN(std::unique_ptr<Executable> executable, context->UnlessLost([&] {
    return context->Load(joined, cache, binaries);
  }));
  const auto lease = std::make_shared<const CacheLease>(std::make_shared<SharedPlan>(
      joined, std::move(entries), std::move(context), std::move(executable)));
  KILN_RETURN_IF_ERROR(LoadedModel(lease, 0).Initialize(plan.constants));
  return LoadedModel::Open(lease, 0);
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
