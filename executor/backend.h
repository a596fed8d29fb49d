#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "executor/model.h"
#include "executor/program_cache.h"
#include "plan_format/plan.h"

// What a back end provides. Its callers have verified the plan, and pass only valid indices and
// regions that are not empty. Calls take effect in order, and are done with host memory on return.
namespace kiln {

// The buffers and kernels of a plan, bound to each other. It keeps its Context alive.
class Executable {
 public:
  virtual ~Executable() = default;

  virtual absl::Status Write(const Region& region, const void* bytes) = 0;
  virtual absl::Status Read(const Region& region, void* bytes) = 0;
  virtual absl::Status Fill(const Region& region, uint8_t byte) = 0;
  virtual absl::Status Run() = 0;
  virtual absl::StatusOr<absl::Duration> Time(int operation, int repeats) = 0;
  // One run, with the time of each operation as Model::Profile defines it.
  virtual absl::StatusOr<std::vector<OperationTime>> Trace() = 0;
};

// A connection to one device.
class Context {
 public:
  virtual ~Context() = default;

  // Leaves the contents of the buffers undefined.
  virtual absl::StatusOr<std::unique_ptr<Executable>> Load(const Plan& plan,
                                                           ProgramCache& cache) = 0;
};

struct FoundDevice {
  GpuInfo info;
  std::function<absl::StatusOr<std::shared_ptr<Context>>()> open;
};

// GpuLimits::buffer_bytes for a driver that allows buffers of this size.
uint64_t BufferLimit(uint64_t largest_allocation);

// GpuLimits::loop_iterations, which no API reports.
uint32_t LoopLimit(const std::string& device_name);

// Whether the queue is flushed once the operation at this index is in it.
bool FlushesAfter(const Plan& plan, size_t operation);

// The lower of the middle two, if the count is even. There must be at least one.
absl::Duration Median(std::vector<absl::Duration> times);

// The error for source that the driver refused. A long log is cut short.
absl::Status BuildFailure(const std::string& what, std::string log);

// The error for a kernel whose source fixes another size of group than its operation has.
absl::Status GroupSizeMismatch(size_t in_source, size_t in_plan);

}  // namespace kiln
