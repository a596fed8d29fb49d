#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "executor/model.h"
#include "plan_format/plan.h"

namespace kiln {

struct DeviceOptions {
  // Unset: an OpenCL GPU, else an OpenGL ES GPU, else a CPU device in the same order.
  std::optional<Backend> backend;
  // Part of a device's name, or its index in ListDevices(backend). Empty: the first GPU.
  std::string device;
  // Where built programs are kept. Empty: they are built from source every time. OpenCL on a CPU
  // relies on its driver's cache instead.
  std::filesystem::path program_cache;
};

// The devices of one back end or of both. Drivers are opened at run time; if none is found, the
// error says what was tried.
absl::StatusOr<std::vector<GpuInfo>> ListDevices(std::optional<Backend> backend);

// A GPU with a context of its own. A Device and its Models are for one thread at a time.
class Device {
 public:
  static absl::StatusOr<std::unique_ptr<Device>> Open(const DeviceOptions& options);
  virtual ~Device() = default;

  virtual const GpuInfo& info() const = 0;

  // Verifies the plan, builds its kernels, uploads its constants and binds everything. Neither the
  // plan nor this Device need outlive the Model. FailedPrecondition means that the plan does not
  // suit this device.
  virtual absl::StatusOr<std::unique_ptr<Model>> Load(const Plan& plan) = 0;
};

}  // namespace kiln
