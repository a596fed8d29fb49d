#include "executor/cl/executable.h"

#include <algorithm>
#include <array>
#include <optional>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "executor/cl/programs.h"
#include "plan_format/support/status_macros.h"

namespace kiln::cl {
namespace {

// A constant rather than the host's core count, because it decides which kernels share a cached
// program. A CPU driver gets one thread: it charges by the program, and builds one at a time.
constexpr size_t kGpuBuildThreads = 8;

// What the Executables of one Context share.
struct Connection {
  cl_device_id device = nullptr;
  size_t build_threads = 1;
  Owned<cl_context> context;
  // Without profiling, which makes every launch dearer.
  Owned<cl_command_queue> queue;
  // Made when something is first timed.
  Owned<cl_command_queue> profiling_queue;
};

absl::StatusOr<Owned<cl_command_queue>> CreateQueue(const Connection& connection,
                                                    cl_command_queue_properties properties) {
  return Create("create a queue", api().clCreateCommandQueue, connection.context.get(),
                connection.device, properties);
}

// An operation with a kernel object of its own, whose arguments are set once.
struct Launch {
  Owned<cl_kernel> kernel;
  std::array<size_t, 3> threads{};
  std::array<size_t, 3> work_group{};
  bool then_flush = false;

  // OpenCL 1.2 refuses to enqueue an empty grid.
  bool IsEmpty() const { return threads[0] == 0 || threads[1] == 0 || threads[2] == 0; }

  absl::Status Enqueue(cl_command_queue queue, cl_event* event = nullptr) const {
    return Check(api().clEnqueueNDRangeKernel(queue, kernel.get(), threads.size(), nullptr,
                                              threads.data(), work_group.data(), 0, nullptr, event),
                 "launch a kernel");
  }
};

absl::Status Finish(cl_command_queue queue) {
  return Check(api().clFinish(queue), "finish the work on the device");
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

class ClExecutable final : public Executable {
 public:
  explicit ClExecutable(std::shared_ptr<Connection> connection)
      : connection_(std::move(connection)) {}

  absl::Status Load(const Plan& plan, ProgramCache& cache) {
    KILN_ASSIGN_OR_RETURN(
        programs_, BuildPrograms(connection_->context.get(), connection_->device, plan.kernels,
                                 connection_->build_threads, cache));
    for (const Buffer& buffer : plan.buffers) KILN_RETURN_IF_ERROR(AddBuffer(buffer));
    for (size_t i = 0; i < plan.operations.size(); ++i) {
      const std::string& name = plan.kernels[plan.operations[i].kernel].name;
      KILN_RETURN_IF_ERROR(Annotate(AddLaunch(plan, i), "kernel " + name));
    }
    return absl::OkStatus();
  }

  absl::Status Write(const Region& region, const void* bytes) override {
    return Check(api().clEnqueueWriteBuffer(queue(), buffers_[region.buffer].get(), CL_TRUE,
                                            region.offset, region.size, bytes, 0, nullptr, nullptr),
                 "copy to the device");
  }

  absl::Status Read(const Region& region, void* bytes) override {
    return Check(api().clEnqueueReadBuffer(queue(), buffers_[region.buffer].get(), CL_TRUE,
                                           region.offset, region.size, bytes, 0, nullptr, nullptr),
                 "copy from the device");
  }

  absl::Status Fill(const Region& region, uint8_t byte) override {
    KILN_RETURN_IF_ERROR(
        Check(api().clEnqueueFillBuffer(queue(), buffers_[region.buffer].get(), &byte, sizeof(byte),
                                        region.offset, region.size, 0, nullptr, nullptr),
              "fill a buffer"));
    return Finish(queue());
  }

  absl::Status Run() override {
    absl::Status status = EnqueueAll();
    status.Update(Finish(queue()));
    return status;
  }

  absl::StatusOr<absl::Duration> Time(int operation, int repeats) override {
    // One more launch goes first: it warms the caches, and some drivers compile during it.
    const std::vector<const Launch*> series(size_t{1} + repeats, &launches_[operation]);
    KILN_ASSIGN_OR_RETURN(const std::vector<OperationTime> times, RunTimed(series));
    std::vector<absl::Duration> durations;
    for (size_t i = 1; i < times.size(); ++i) durations.push_back(times[i].duration);
    return Median(std::move(durations));
  }

  absl::StatusOr<std::vector<OperationTime>> Trace() override {
    std::vector<const Launch*> series;
    series.reserve(launches_.size());
    for (const Launch& launch : launches_) series.push_back(&launch);
    return RunTimed(series);
  }

 private:
  cl_command_queue queue() const { return connection_->queue.get(); }

  absl::StatusOr<cl_command_queue> ProfilingQueue() {
    if (connection_->profiling_queue == nullptr) {
      KILN_ASSIGN_OR_RETURN(connection_->profiling_queue,
                            CreateQueue(*connection_, CL_QUEUE_PROFILING_ENABLE));
    }
    return connection_->profiling_queue.get();
  }

  absl::StatusOr<std::vector<OperationTime>> RunTimed(const std::vector<const Launch*>& series) {
    KILN_ASSIGN_OR_RETURN(cl_command_queue timed, ProfilingQueue());
    absl::Status status;
    std::vector<Owned<cl_event>> events;
    for (const Launch* launch : series) {
      cl_event event = nullptr;
      if (status.ok() && !launch->IsEmpty()) status = launch->Enqueue(timed, &event);
      events.emplace_back(event);
    }
    status.Update(Finish(timed));
    if (!status.ok()) return status;
    return TimesSinceFirst(events);
  }

  absl::Status EnqueueAll() const {
    for (const Launch& launch : launches_) {
      if (!launch.IsEmpty()) KILN_RETURN_IF_ERROR(launch.Enqueue(queue()));
      if (launch.then_flush) KILN_RETURN_IF_ERROR(Check(api().clFlush(queue()), "flush the queue"));
    }
    return absl::OkStatus();
  }

  absl::Status AddBuffer(const Buffer& buffer) {
    const cl_mem_flags access =
        buffer.role == BufferRole::kConstants ? CL_MEM_READ_ONLY : CL_MEM_READ_WRITE;
    // OpenCL has no empty buffers.
    const size_t size = std::max(buffer.size, kBufferAlignment);
    KILN_ASSIGN_OR_RETURN(buffers_.emplace_back(),
                          Create("allocate a buffer", api().clCreateBuffer,
                                 connection_->context.get(), access, size, nullptr));
    return absl::OkStatus();
  }

  absl::Status AddLaunch(const Plan& plan, size_t index) {
    const GPUOperation& operation = plan.operations[index];
    Launch& launch = launches_.emplace_back();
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

  absl::Status SetArguments(cl_kernel kernel, const GPUOperation& operation) const {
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
      cl_mem buffer = buffers_[index].get();
      pass(sizeof(cl_mem), &buffer);
    }
    for (const cl_int scalar : operation.scalars) pass(sizeof(scalar), &scalar);
    return status;
  }

  absl::Status CheckGroupMatchesSource(const Launch& launch) const {
    const auto required =
        Query<std::array<size_t, 3>>(api().clGetKernelWorkGroupInfo, launch.kernel.get(),
                                     connection_->device, CL_KERNEL_COMPILE_WORK_GROUP_SIZE);
    if (required[0] == 0 || required == launch.work_group) return absl::OkStatus();
    return GroupSizeMismatch(required[0] * required[1] * required[2], launch.work_group[0]);
  }

  // A built kernel may allow fewer threads than its device. Some drivers report less than they will
  // launch, so a launch has the last word.
  absl::Status CheckGroupFits(const Launch& launch) {
    const auto limit = Query<size_t>(api().clGetKernelWorkGroupInfo, launch.kernel.get(),
                                     connection_->device, CL_KERNEL_WORK_GROUP_SIZE);
    if (launch.work_group[0] <= limit || launch.IsEmpty()) return absl::OkStatus();
    if (launch.Enqueue(queue()).ok()) return Finish(queue());
    return absl::FailedPreconditionError(
        absl::StrCat("the plan launches it in groups of ", launch.work_group[0],
                     " threads, but as built for this device it allows ", limit));
  }

  std::shared_ptr<Connection> connection_;
  Programs programs_;
  std::vector<Owned<cl_mem>> buffers_;
  std::vector<Launch> launches_;
};

class ClContext final : public Context {
 public:
  explicit ClContext(Connection connection)
      : connection_(std::make_shared<Connection>(std::move(connection))) {}

  absl::StatusOr<std::unique_ptr<Executable>> Load(const Plan& plan, ProgramCache& cache) override {
    auto executable = std::make_unique<ClExecutable>(connection_);
    KILN_RETURN_IF_ERROR(executable->Load(plan, cache));
    return executable;
  }

 private:
  std::shared_ptr<Connection> connection_;
};

}  // namespace

absl::StatusOr<std::shared_ptr<Context>> OpenContext(cl_device_id device, bool is_cpu) {
  Connection connection{.device = device, .build_threads = is_cpu ? 1 : kGpuBuildThreads};
  KILN_ASSIGN_OR_RETURN(connection.context, Create("create a context", api().clCreateContext,
                                                   nullptr, 1, &device, nullptr, nullptr));
  KILN_ASSIGN_OR_RETURN(connection.queue, CreateQueue(connection, 0));
  return std::make_shared<ClContext>(std::move(connection));
}

}  // namespace kiln::cl
