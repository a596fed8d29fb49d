#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "executor/runtime/tensor_object.h"
#include "plan_format/plan/binaries.h"
#include "plan_format/plan/plan.h"

namespace kiln {

// When an operation ran.
struct OperationTime {
  // Since the start of the run's first operation.
  absl::Duration start;
  absl::Duration duration;
};

// Bytes on the device.
struct MemoryUse {
  uint64_t constant_bytes = 0;
  uint64_t intermediate_bytes = 0;
  // The device's copies of the inputs and outputs that are in CPU memory.
  uint64_t staging_bytes = 0;
  // What the app's GPU objects hold.
  uint64_t external_bytes = 0;
  // Of each conversation with a language model.
  uint64_t cache_bytes = 0;
};

// Driver binaries that go into a load, or come out of it.
struct BinaryExchange {
  // Empty, or each kernel once. What the driver rejects is built from source.
  std::span<const ProgramBinary> offered;
  // If set, it gets the binaries of the programs that were loaded.
  std::vector<ProgramBinary>* built = nullptr;
};

// Keeps alive what commands in the app's command buffer use of Kiln's.
using Recording = std::shared_ptr<const void>;

class Model;

// The entry points of a language model, on one cache.
struct LanguageModels {
  uint32_t context = 0;
  std::map<std::string, std::unique_ptr<Model>> by_name;
};

// One entry point of a plan that is loaded on a device: the first, unless it came from
// OpenEntryPoint. Any thread may call, unless the device borrows an OpenGL ES context;
// calls take turns. Once one has failed with IsDeviceLost, all do. Destroying it waits for the
// device.
class Model {
 public:
  virtual ~Model() = default;

  virtual const std::vector<IoDefinition>& inputs() const = 0;
  virtual const std::vector<IoDefinition>& outputs() const = 0;
  // Of the whole plan.
  virtual MemoryUse memory() const = 0;

  // Another model on the same weights and state, with nothing bound. Either may outlive the other.
  // Such models take turns: what uses the device first waits for a run that another has started.
  // No name means the first entry point. If that one is refused, only this call succeeds.
  virtual absl::StatusOr<std::unique_ptr<Model>> OpenEntryPoint(const std::string& name) = 0;

  // The same for all that can run, with a cache that no other model sees.
  virtual absl::StatusOr<LanguageModels> OpenOnNewCache() {
    return absl::FailedPreconditionError(
        "the plan is not that of a language model: compile one with a context");
  }

  // The object serves every later run, and must match the definition. Kernels use a GPU object in
  // place, so an output's is bound nowhere else. CPU memory is copied by each run, and is Kiln's
  // until that is seen to have finished. A failure leaves the earlier object bound.
  virtual absl::Status BindInput(int index, const TensorObject& object) = 0;
  virtual absl::Status BindOutput(int index, const TensorObject& object) = 0;

  // For a tensor with bounded axes. An input has this shape in every later run, in which inputs
  // that share a dimension must agree. Until it is given one, it has its bounds. CPU memory in the
  // layout kBhwc holds a dense tensor of the true shape, and each run checks its size. Any other
  // object has the layout of the bounds, and what lies past a length in it means nothing.
  virtual absl::Status SetInputShape(int index, std::span<const int64_t> shape) = 0;
  // That of the last run, for which it waits. `shape` has the output's rank.
  virtual absl::Status GetOutputShape(int index, std::span<int64_t> shape) = 0;

  // Instead of binding CPU memory: copy once. A tensor has the definition's type and laid-out
  // shape. A dense one has its true shape, and so gives that to an input. A uint64 of 2^63 or more
  // is OutOfRange.
  virtual absl::Status SetInput(int index, const Tensor& tensor) = 0;
  virtual absl::StatusOr<Tensor> GetOutput(int index) = 0;

  // None of these allocates unless it fails. A run that fails one of Plan::checks is OutOfRange,
  // from the call that waits for it. It has no outputs and leaves the state as it was.
  absl::Status Run() { return RunWithin(absl::InfiniteDuration()); }
  // After DeadlineExceeded the device works on, as after Start.
  virtual absl::Status RunWithin(absl::Duration timeout) = 0;
  // Enqueues a run, which what the app then enqueues follows. It first waits for the run before if
  // CPU memory is bound, the plan has checks or the work in flight is limited. It enqueues only as
  // far as the first condition of a loop, and each Wait moves the run on.
  absl::Status Start() { return StartBetween({}); }
  // On Vulkan, the run may also wait for semaphores and signal others. If it has any to signal and
  // cannot be enqueued whole, this waits for it.
  virtual absl::Status StartBetween(const Semaphores& semaphores) = 0;
  // On OpenGL ES, the run may wait for a sync file, which stays the caller's; -1 means none. Unless
  // `done` is null it gets a new one, which signals when the run has ended. If the run cannot be
  // enqueued whole, this then waits for it.
  virtual absl::Status StartFenced(int ready, int* done) = 0;
  // On Vulkan, adds a run with the objects that are bound to the app's VkCommandBuffer. The host
  // takes no part in such a run, so this refuses CPU memory, checks, dimensions and conditions.
  virtual absl::StatusOr<Recording> Record(void* command_buffer) = 0;
  // Whether all runs have finished, and their outputs are in the CPU memory that is bound.
  virtual absl::StatusOr<bool> Wait(absl::Duration timeout) = 0;

  // Gives the device so many operations at a time, which lets the app's drawing in between; 0 means
  // all. Start then enqueues only the first of them, and each Wait moves the run on.
  virtual void LimitWorkInFlight(uint32_t operations) = 0;

  // Zeroes the values that a recurrent model carries from run to run, for all entry points, and
  // the cache.
  virtual absl::Status ResetState() = 0;

  // SetInput for each input, Run, and GetOutput for each output.
  absl::StatusOr<std::vector<Tensor>> Infer(std::span<const Tensor> tensors);

  // Runs the whole plan `runs` times after a warm-up, and returns each operation's median start and
  // median duration. The clock is the device's. Except on OpenCL, operations run one at a time,
  // and without timer queries the clock is the host's and includes a wait for each. Measuring
  // widens the gaps between operations, and states advance as in any run. Loops do not repeat.
  virtual absl::StatusOr<std::vector<OperationTime>> Profile(int runs) = 0;

  // For tuning, checks and tests.

  // Fills arenas and outputs with 0xff bytes, a NaN in f32 and f16, and then resets the state, so
  // that reading what no kernel wrote shows. Inputs that were set have to be set again.
  virtual absl::Status Poison() = 0;
  // Runs one operation once, as a run would launch it, and waits for it.
  virtual absl::Status RunOperation(int index) = 0;
  // Runs one operation `repeats` times and returns the typical time of one: by Profile's clock,
  // but on OpenGL ES by the host's over the whole series.
  virtual absl::StatusOr<absl::Duration> TimeOperation(int index, int repeats) = 0;
};

}  // namespace kiln
