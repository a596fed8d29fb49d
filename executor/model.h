#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "plan_format/plan.h"

namespace kiln {

// When an operation ran.
struct OperationTime {
  // Since the start of the run's first operation.
  absl::Duration start;
  absl::Duration duration;
};

// A plan loaded on a device.
class Model {
 public:
  virtual ~Model() = default;

  virtual const std::vector<IoDefinition>& inputs() const = 0;
  virtual const std::vector<IoDefinition>& outputs() const = 0;

  // Copies to the device. The type and shape must be the definition's; a 64-bit integer that does
  // not fit 32 bits is OutOfRange.
  virtual absl::Status SetInput(int index, const Tensor& tensor) = 0;
  // Enqueues every operation and waits once. Allocates nothing.
  virtual absl::Status Run() = 0;
  virtual absl::StatusOr<Tensor> GetOutput(int index) = 0;
  // Zeroes the values that a recurrent model carries from run to run.
  virtual absl::Status ResetState() = 0;

  // SetInput for each input, Run, and GetOutput for each output.
  absl::StatusOr<std::vector<Tensor>> Infer(std::span<const Tensor> tensors);

  // Runs the whole plan `runs` times after a warm-up, and returns each operation's median start and
  // median duration. The clock is the device's. On OpenGL ES operations run one at a time, and
  // without timer queries the clock is the host's and includes a wait for each. Measuring widens
  // the gaps between operations, and states advance as in any run.
  virtual absl::StatusOr<std::vector<OperationTime>> Profile(int runs) = 0;

  // For tuning and tests.

  // Fills arenas and outputs with 0xff bytes, a NaN in f32 and f16, and then resets the state, so
  // that reading what no kernel wrote shows. Set the inputs afterwards.
  virtual absl::Status Poison() = 0;
  // Runs one operation `repeats` times and returns the typical time of one: by the device's clock
  // on OpenCL, by the host's over the whole series on OpenGL ES.
  virtual absl::StatusOr<absl::Duration> TimeOperation(int index, int repeats) = 0;
};

}  // namespace kiln
