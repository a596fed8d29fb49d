#include "executor/cl/executable.h"

#include <algorithm>
#include <array>
#include <map>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "executor/cl/command_buffers.h"
#include "executor/cl/memory_object.h"
#include "executor/cl/programs.h"
#include "plan_format/support/status_macros.h"

namespace kiln::cl {
namespace {

absl::Status Drain(cl_command_queue queue) {
  return CheckWait(api().clFinish(queue), "finish the work on the device");
}

// Counts from wherever the device's clock does.
OperationTime TimeOf(const Owned<cl_event>& event) {
  const auto read = [&](cl_profiling_info moment) {
    return absl::Nanoseconds(Query<cl_ulong>(api().clGetEventProfilingInfo, event.get(), moment));
  };
  const absl::Duration start = read(CL_PROFILING_COMMAND_START);
  return {start, read(CL_PROFILING_COMMAND_END) - start};
}

// A null event stands for an empty launch, which takes no time at the end of the one before it.
std::vector<OperationTime> TimesSinceFirst(const std::vector<Owned<cl_event>>& events) {
  std::vector<OperationTime> times;
  std::optional<absl::Duration> origin;
  OperationTime time;
  for (const Owned<cl_event>& event : events) {
    if (event == nullptr) {
      time = {time.start + time.duration, absl::ZeroDuration()};
    } else {
      time = TimeOf(event);
      origin = origin.value_or(time.start);
      time.start -= *origin;
    }
    times.push_back(time);
  }
  return times;
}

struct ClCache final : SpareCache {
  std::vector<MemoryObject> objects;
};

class ClExecutable final : public Executable {
 public:
  explicit ClExecutable(std::shared_ptr<const Connection> connection)
      : connection_(std::move(connection)), command_buffers_(*connection_) {}

  absl::Status Load(const Plan& plan, ProgramCache& cache, const BinaryExchange& binaries) {
    KILN_ASSIGN_OR_RETURN(
        programs_, BuildPrograms(connection_->context.get(), connection_->device, plan.kernels,
                                 connection_->build_threads, cache, binaries));
    for (const Buffer& buffer : plan.buffers) {
      KILN_ASSIGN_OR_RETURN(MemoryObject object, MemoryObject::Allocate(*connection_, buffer));
      buffers_.push_back({std::move(object)});
    }
    for (size_t i = 0; i < plan.operations.size(); ++i) {
      const std::string& name = plan.kernels[plan.operations[i].kernel].name;
      KILN_RETURN_IF_ERROR(Annotate(AddLaunch(plan, i), "kernel " + name));
    }
    // These only stood in for the caller's while the launches were checked.
    for (const Region& region : CallersRegions(plan)) buffers_[region.buffer].object.Release();
    for (const uint32_t i : CacheBuffers(plan.buffers)) cache_buffers_.emplace(i, plan.buffers[i]);
    waits_for_previous_run_ = plan.flush.waits_for_previous_run;
    return absl::OkStatus();
  }

  absl::Status Attach(const Region& region, const TensorObject& object) override {
    BoundBuffer& buffer = buffers_[region.buffer];
    const auto* image = std::get_if<ClImage>(&object);
    auto* const memory =
        static_cast<cl_mem>(image != nullptr ? image->memory : std::get<ClBuffer>(object).memory);
    KILN_RETURN_IF_ERROR(buffer.object.Attach(*connection_, memory, region.size));
    return PassToKernels(buffer);
  }

  absl::StatusOr<std::unique_ptr<SpareCache>> NewCache() override {
    auto cache = std::make_unique<ClCache>();
    for (const auto& [index, buffer] : cache_buffers_) {
      KILN_ASSIGN_OR_RETURN(MemoryObject object, MemoryObject::Allocate(*connection_, buffer));
      cache->objects.push_back(std::move(object));
    }
    return cache;
  }

  absl::Status SwapCache(SpareCache& spare) override {
    auto other = static_cast<ClCache&>(spare).objects.begin();
    absl::Status status;
    for (const auto& [index, buffer] : cache_buffers_) {
      std::swap(buffers_[index].object, *other++);
      status.Update(PassToKernels(buffers_[index]));
    }
    return status;
  }

  absl::Status Write(const Region& region, const void* bytes, Copying copying) override {
    return buffers_[region.buffer].object.Write(queue(), region, bytes, copying);
  }

  absl::Status Read(const Region& region, void* bytes) override {
    return buffers_[region.buffer].object.Read(queue(), region, bytes);
  }

  absl::Status Fill(const Region& region, uint8_t byte) override {
    KILN_RETURN_IF_ERROR(Check(
        api().clEnqueueFillBuffer(queue(), buffers_[region.buffer].object.get(), &byte,
                                  sizeof(byte), region.offset, region.size, 0, nullptr, nullptr),
        "fill a buffer"));
    return Drain(queue());
  }

  absl::Status BeginRun() override {
    return waits_for_previous_run_ ? AwaitPreviousStart() : absl::OkStatus();
  }

  absl::Status Submit(size_t first, size_t end, Then then) override {
    KILN_RETURN_IF_ERROR(Enqueue(command_buffers_.Replay(launches_, first, end), end));
    if (then == Then::kMore) return absl::OkStatus();
    if (then == Then::kWait) return Finish();
    KILN_RETURN_IF_ERROR(Mark(batch_end_));
    return Flush();
  }

  absl::StatusOr<bool> HasFinished() override {
    cl_int state = CL_QUEUED;
    const cl_int code = api().clGetEventInfo(batch_end_.get(), CL_EVENT_COMMAND_EXECUTION_STATUS,
                                             sizeof(state), &state, nullptr);
    // A negative state is an error code.
    KILN_RETURN_IF_ERROR(CheckWait(std::min(code, state), "finish the work on the device"));
    if (state == CL_COMPLETE) command_buffers_.NoteIdle();
    return state == CL_COMPLETE;
  }

  absl::Status Finish() override {
    command_buffers_.NoteIdle();
    return Drain(queue());
  }

  absl::StatusOr<absl::Duration> Time(int operation, int repeats) override {
    const std::vector<const BoundKernel*> series(size_t{1} + repeats, &launches_[operation]);
    KILN_ASSIGN_OR_RETURN(const std::vector<OperationTime> times, RunTimed(series));
    return MedianAfterWarmUp(times);
  }

  absl::StatusOr<std::vector<OperationTime>> Trace(size_t first, size_t end) override {
    std::vector<const BoundKernel*> series;
    series.reserve(end - first);
    for (size_t i = first; i < end; ++i) series.push_back(&launches_[i]);
    return RunTimed(series);
  }

 private:
  struct BoundBuffer {
    MemoryObject object;
    // The kernels that take it, and as which argument.
    std::vector<std::pair<cl_kernel, cl_uint>> arguments;
  };

  cl_command_queue queue() const { return connection_->queue.get(); }

  absl::Status PassToKernels(const BoundBuffer& buffer) {
    command_buffers_.Forget();
    cl_mem memory = buffer.object.get();
    for (const auto& [kernel, position] : buffer.arguments) {
      KILN_RETURN_IF_ERROR(Check(api().clSetKernelArg(kernel, position, sizeof(cl_mem), &memory),
                                 "pass the object"));
    }
    return absl::OkStatus();
  }

  absl::Status Enqueue(size_t first, size_t end) const {
    for (const BoundKernel& launch : std::span(launches_).subspan(first, end - first)) {
      if (!launch.IsEmpty()) KILN_RETURN_IF_ERROR(launch.Enqueue(queue()));
      if (launch.then_flush) KILN_RETURN_IF_ERROR(Flush());
    }
    return absl::OkStatus();
  }

  absl::Status Flush() const { return Check(api().clFlush(queue()), "flush the queue"); }

  absl::Status Mark(Owned<cl_event>& marker) const {
    cl_event event = nullptr;
    const cl_int code = api().clEnqueueMarkerWithWaitList(queue(), 0, nullptr, &event);
    marker.reset(event);
    return Check(code, "enqueue a marker");
  }

  absl::Status AwaitPreviousStart() {
    if (cl_event event = run_start_.get()) {
      KILN_RETURN_IF_ERROR(
          CheckWait(api().clWaitForEvents(1, &event), "wait for the previous run"));
    }
    return Mark(run_start_);
  }

  absl::StatusOr<std::vector<OperationTime>> RunTimed(
      const std::vector<const BoundKernel*>& series) {
    if (profiling_queue_ == nullptr) {
      KILN_ASSIGN_OR_RETURN(
          profiling_queue_,
          Create("create a queue", api().clCreateCommandQueue, connection_->context.get(),
                 connection_->device, CL_QUEUE_PROFILING_ENABLE));
    }
    KILN_RETURN_IF_ERROR(Finish());
    cl_command_queue timed = profiling_queue_.get();
    absl::Status status;
    std::vector<Owned<cl_event>> events;
    for (const BoundKernel* launch : series) {
      cl_event event = nullptr;
      if (status.ok() && !launch->IsEmpty()) status = launch->Enqueue(timed, &event);
      events.emplace_back(event);
    }
    status.Update(Drain(timed));
    if (!status.ok()) return status;
    return TimesSinceFirst(events);
  }

  absl::Status AddLaunch(const Plan& plan, size_t index) {
    const GPUOperation& operation = plan.operations[index];
    BoundKernel& launch = launches_.emplace_back();
    KILN_ASSIGN_OR_RETURN(launch.kernel, Create("create the kernel", api().clCreateKernel,
                                                programs_.of_kernel[operation.kernel],
                                                plan.kernels[operation.kernel].name.c_str()));
    for (size_t axis = 0; axis < launch.threads.size(); ++axis) {
      launch.work_group[axis] = operation.work_group[axis];
      launch.threads[axis] = launch.work_group[axis] * operation.grid[axis];
    }
    launch.then_flush = FlushesAfter(plan, index);
    KILN_RETURN_IF_ERROR(SetArguments(launch.kernel.get(), operation));
    KILN_RETURN_IF_ERROR(CheckGroupMatchesSource(launch));
    return CheckGroupFits(launch);
  }

  absl::Status SetArguments(cl_kernel kernel, const GPUOperation& operation) {
    const auto parameters = Query<cl_uint>(api().clGetKernelInfo, kernel, CL_KERNEL_NUM_ARGS);
    const size_t arguments = operation.buffers.size() + operation.scalars.size();
    if (parameters != arguments) {
      return absl::InvalidArgumentError(
          absl::StrCat("it has ", parameters, " parameters, but the plan passes ", arguments));
    }
    cl_uint position = 0;
    absl::Status status;
    const auto pass = [&](size_t size, const void* value) {
      status.Update(
          Check(api().clSetKernelArg(kernel, position++, size, value), "set an argument"));
    };
    for (const uint32_t index : operation.buffers) {
      buffers_[index].arguments.emplace_back(kernel, position);
      cl_mem buffer = buffers_[index].object.get();
      pass(sizeof(cl_mem), &buffer);
    }
    for (const cl_int scalar : operation.scalars) pass(sizeof(scalar), &scalar);
    return status;
  }

  absl::Status CheckGroupMatchesSource(const BoundKernel& launch) const {
    const auto required =
        Query<std::array<size_t, 3>>(api().clGetKernelWorkGroupInfo, launch.kernel.get(),
                                     connection_->device, CL_KERNEL_COMPILE_WORK_GROUP_SIZE);
    if (required[0] == 0 || required == launch.work_group) return absl::OkStatus();
    return GroupSizeMismatch(required[0] * required[1] * required[2], launch.work_group[0]);
  }

  // A built kernel may allow fewer threads than its device. Some drivers report less than they will
  // launch, so a launch has the last word.
  absl::Status CheckGroupFits(const BoundKernel& launch) {
    const auto limit = Query<size_t>(api().clGetKernelWorkGroupInfo, launch.kernel.get(),
                                     connection_->device, CL_KERNEL_WORK_GROUP_SIZE);
    if (launch.work_group[0] <= limit || launch.IsEmpty()) return absl::OkStatus();
    if (launch.Enqueue(queue()).ok()) return Drain(queue());
    return GroupLimitError(absl::StrCat("the plan launches it in groups of ", launch.work_group[0],
                                        " threads, but as built for this device it allows ", limit),
                           limit);
  }

  std::shared_ptr<const Connection> connection_;
  Programs programs_;
  std::vector<BoundBuffer> buffers_;
  // By their indices.
  std::map<uint32_t, Buffer> cache_buffers_;
  std::vector<BoundKernel> launches_;
  CommandBuffers command_buffers_;
  bool waits_for_previous_run_ = false;
  Owned<cl_event> run_start_;
  Owned<cl_event> batch_end_;
  // Made when something is first timed.
  Owned<cl_command_queue> profiling_queue_;
};

class ClContext final : public Context {
 public:
  explicit ClContext(Connection connection)
      : connection_(std::make_shared<Connection>(std::move(connection))) {}

  absl::StatusOr<std::unique_ptr<Executable>> Load(const Plan& plan, ProgramCache& cache,
                                                   const BinaryExchange& binaries) override {
    auto executable = std::make_unique<ClExecutable>(connection_);
    KILN_RETURN_IF_ERROR(executable->Load(plan, cache, binaries));
    return executable;
  }

  ClHandles cl_handles() const override {
    return {connection_->context.get(), connection_->queue.get()};
  }

 private:
  std::shared_ptr<const Connection> connection_;
};

}  // namespace

std::shared_ptr<Context> OpenContext(Connection connection) {
  return std::make_shared<ClContext>(std::move(connection));
}

}  // namespace kiln::cl
