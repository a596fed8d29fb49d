#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "executor/runtime/model.h"
#include "plan_format/plan/plan.h"

namespace kiln {

struct DeviceOptions {
  // Unset: the first of kBackends that has a GPU, or else the first with a CPU device.
  std::optional<Backend> backend;
  // Part of a device's name, or its index in ListDevices(backend). Empty: the first GPU.
  std::string device;
  // Where built programs are kept. Empty: they are built from source every time. OpenCL on a CPU
  // relies on its driver's cache instead.
  std::filesystem::path program_cache;

  // To use the app's context, which then decides the back end and the device, set one of these.
  // An in-order cl_command_queue, which is retained along with its context.
  void* cl_queue = nullptr;
  // The EGL context that is current on this thread. It is needed to pass OpenGL objects. Every
  // later call needs it current, and leaves its state as it was, except that unread errors are
  // cleared.
  bool borrows_gl_context = false;
  // A device and a queue that outlive this Device and its models. The app does not use the queue
  // while another thread calls one of those.
  std::optional<VulkanHandles> vulkan;
};

// The devices of one back end or of all. Drivers are opened at run time; if none is found, the
// error says what was tried.
absl::StatusOr<std::vector<GpuInfo>> ListDevices(std::optional<Backend> backend);

// The options, completed for a plan: its back end, and the app's context if it takes OpenGL
// objects.
DeviceOptions SuitedTo(const Plan& plan, DeviceOptions options = {});

// A GPU and a context on it. Any thread may call, unless an OpenGL ES context is borrowed.
class Device {
 public:
  static absl::StatusOr<std::unique_ptr<Device>> Open(const DeviceOptions& options);
  virtual ~Device() = default;

  virtual const GpuInfo& info() const = 0;
  // Null on other back ends. They change when a load follows the loss of the device.
  virtual ClHandles cl_handles() const { return {}; }
  virtual VulkanHandles vulkan_handles() const { return {}; }

  // Builds a plan's kernels while its constants are still on their way, so that its next load need
  // not. It does nothing except on Vulkan.
  virtual absl::Status BuildAhead(const Plan& /*plan*/) { return absl::OkStatus(); }

  // Verifies the plan, builds its kernels, uploads its constants and binds everything. Neither the
  // plan nor this Device need outlive the Model. FailedPrecondition means that the plan does not
  // suit this device; see also load_errors.h. After the device was lost, this makes a new context;
  // a borrowed one is the app's to replace, along with this Device.
  absl::StatusOr<std::unique_ptr<Model>> Load(const Plan& plan) { return LoadWith(plan, {}); }
  virtual absl::StatusOr<std::unique_ptr<Model>> LoadWith(const Plan& plan,
                                                          const BinaryExchange& binaries) = 0;
};

}  // namespace kiln
