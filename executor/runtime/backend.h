#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "executor/runtime/model.h"
#include "executor/runtime/program_cache.h"
#include "plan_format/plan/load_errors.h"
#include "plan_format/plan/plan.h"

// What a back end provides. Its callers have verified the plan, and pass only valid indices and
// regions that are not empty. Calls take effect in order.
namespace kiln {

// What follows a range of operations: another at once, their start, or a wait for their end.
enum class Then : uint8_t { kMore, kFlush, kWait };

// When a copy is done with the CPU's memory: on return, or by the time that later work has
// finished.
enum class Copying : uint8_t { kAtOnce, kInQueue };

// Memory for all of a plan's cache buffers, which its kernels do not see at present.
class SpareCache {
 public:
  virtual ~SpareCache() = default;
};

// The buffers and kernels of a plan, bound to each other. For one thread at a time.
class Executable {
 public:
  virtual ~Executable() = default;

  // Fails if this thread may not use the context. Then so does every other call, with no effect.
  virtual absl::Status CheckThread() const { return absl::OkStatus(); }

  // Checks the caller's object and makes it the region's buffer. No operation runs before all
  // its buffers have one.
  virtual absl::Status Attach(const Region& region, const TensorObject& object) = 0;
  virtual absl::Status Write(const Region& region, const void* bytes, Copying copying) = 0;
  virtual absl::Status Read(const Region& region, void* bytes) = 0;
  // Not for images.
  virtual absl::Status Fill(const Region& region, uint8_t byte) = 0;

  // Its contents are undefined. It must not outlive the executable.
  virtual absl::StatusOr<std::unique_ptr<SpareCache>> NewCache() = 0;
  // Exchanges it with the memory that the kernels see. The device must be idle.
  virtual absl::Status SwapCache(SpareCache& spare) = 0;

  // Comes before the first Submit of each run.
  virtual absl::Status BeginRun() { return absl::OkStatus(); }
  // Sends the operations from `first` up to `end` to the device.
  virtual absl::Status Submit(size_t first, size_t end, Then then) = 0;
  // After a Submit that flushed.
  virtual absl::StatusOr<bool> HasFinished() = 0;
  virtual absl::Status Finish() = 0;

  // These two fail except on Vulkan. What is submitted later waits for the semaphores to wait for,
  // and the others are signalled after what was submitted earlier.
  virtual absl::Status Order(const Semaphores& semaphores);
  virtual absl::StatusOr<Recording> Record(size_t first, size_t end, void* command_buffer);

  // These two fail except on OpenGL ES. What is submitted later waits for the sync file, which
  // stays the caller's. With -1 this only checks that the device has fences.
  virtual absl::Status AwaitFence(int descriptor);
  // A sync file that signals after what was submitted earlier. The caller closes it.
  virtual absl::StatusOr<int> MakeFence();

  virtual absl::StatusOr<absl::Duration> Time(int operation, int repeats) = 0;
  // Runs those operations once, and gives the time of each as Model::Profile defines it.
  virtual absl::StatusOr<std::vector<OperationTime>> Trace(size_t first, size_t end) = 0;
};

// A connection to one device. Thread-safe.
class Context {
 public:
  virtual ~Context() = default;

  // The plan is joined: see JoinEntryPoints. Leaves the contents of the buffers undefined.
  virtual absl::StatusOr<std::unique_ptr<Executable>> Load(const Plan& plan, ProgramCache& cache,
                                                           const BinaryExchange& binaries) = 0;
  // Builds the kernels of a joined plan, for its next Load. Only Vulkan does.
  virtual absl::Status BuildAhead(const Plan& /*plan*/, ProgramCache& /*cache*/) {
    return absl::OkStatus();
  }
  virtual ClHandles cl_handles() const { return {}; }
  virtual VulkanHandles vulkan_handles() const { return {}; }

  bool is_lost() const { return is_lost_; }
  // Runs an action on the device, and remembers if that finds it lost.
  template <typename Action>
  std::invoke_result_t<Action> UnlessLost(Action action) {
    if (is_lost_) return DeviceLostError("load the model again");
    auto result = action();
    if (!result.ok() && IsDeviceLost(ErrorOf(result))) is_lost_ = true;
    return result;
  }

 private:
  static const absl::Status& ErrorOf(const absl::Status& status) { return status; }
  template <typename T>
  static const absl::Status& ErrorOf(const absl::StatusOr<T>& result) {
    return result.status();
  }

  std::atomic<bool> is_lost_ = false;
};

struct FoundDevice {
  GpuInfo info;
  // Each call gives a new context, unless that is the app's.
  std::function<absl::StatusOr<std::shared_ptr<Context>>()> open;
};

// GpuLimits::buffer_bytes for a driver that allows buffers of this size.
uint64_t BufferLimit(uint64_t largest_allocation);

// GpuLimits::loop_iterations, which no API reports.
uint32_t LoopLimit(const std::string& device_name);

// Whether the queue is flushed once the operation at this index is in it.
bool FlushesAfter(const Plan& plan, size_t operation);

// Those of the inputs and outputs that are GPU objects.
std::vector<Region> CallersRegions(const Plan& plan);

// The indices of those whose role is kCache.
std::vector<uint32_t> CacheBuffers(std::span<const Buffer> buffers);

// For the app's objects. `has_format` says whether the texture has the channels that are wanted.
absl::Status CheckObjectSize(uint64_t size, uint64_t needed);
absl::Status CheckTexture(const Buffer& wanted, bool has_format, uint64_t width, uint64_t height);

// Texels from the left edge of a texture, and where their bytes start in a dense copy.
struct Rectangle {
  size_t row, width, height, offset;
};
// Covers the region: its whole rows, and then what is left.
absl::Status ForEachRectangle(const Buffer& texture, const Region& region,
                              absl::FunctionRef<absl::Status(const Rectangle&)> visit);

// The lower of the middle two, if the count is even. There must be at least one.
absl::Duration Median(std::vector<absl::Duration> times);
// That of the durations after the first, whose launch warms the caches and on some drivers
// compiles.
absl::Duration MedianAfterWarmUp(std::span<const OperationTime> series);
// From the moment before a series of operations, and that after each.
std::vector<OperationTime> TimesBetween(std::span<const absl::Duration> marks);

// For a back end whose binaries hold one kernel each. Empty where none is offered.
std::vector<std::string_view> BinaryOfEachKernel(const BinaryExchange& binaries, size_t kernels);

// The error for source that the driver refused. A long log is cut short.
absl::Status BuildFailure(const std::string& what, std::string log);

// The error for a kernel whose source fixes another size of group than its operation has.
absl::Status GroupSizeMismatch(size_t in_source, size_t in_plan);

}  // namespace kiln
