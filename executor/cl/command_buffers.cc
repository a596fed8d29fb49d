#include "executor/cl/command_buffers.h"

#include <algorithm>
#include <string>

#include "absl/strings/match.h"
#include "executor/cl/driver_facts.h"

namespace kiln::cl {

CommandBuffers::CommandBuffers(const Connection& connection) : connection_(connection) {
  const std::string extensions =
      QueryText(api().clGetDeviceInfo, connection.device, CL_DEVICE_EXTENSIONS);
  if (!absl::StrContains(extensions, "cl_khr_command_buffer")) return;
  auto* const platform =
      Query<cl_platform_id>(api().clGetDeviceInfo, connection.device, CL_DEVICE_PLATFORM);
  const auto bind = [&](const char* name, auto& function) {
    return BindFunction(name, api().clGetExtensionFunctionAddressForPlatform(platform, name),
                        function)
        .ok();
  };
  const bool is_offered = bind("clCreateCommandBufferKHR", functions_.create) &&
                          bind("clCommandNDRangeKernelKHR", functions_.add_kernel) &&
                          bind("clFinalizeCommandBufferKHR", functions_.finalize) &&
                          bind("clEnqueueCommandBufferKHR", functions_.enqueue) &&
                          bind("clReleaseCommandBufferKHR", functions_.release);
  if (!is_offered) return;
  most_kernels_ = MostKernelsInCommandBuffer(
      QueryText(api().clGetPlatformInfo, platform, CL_PLATFORM_NAME),
      QueryText(api().clGetDeviceInfo, connection.device, CL_DEVICE_NAME),
      QueryText(api().clGetDeviceInfo, connection.device, CL_DRIVER_VERSION));
}

size_t CommandBuffers::Replay(std::span<const BoundKernel> launches, size_t first, size_t end) {
  if (most_kernels_ == 0 || is_in_queue_) return first;
  while (end - first >= 2) {
    const std::span piece = launches.subspan(first, std::min(end - first, most_kernels_));
    const auto [entry, is_new] = recorded_.try_emplace({first, first + piece.size()});
    if (is_new) entry->second = Record(piece);
    if (entry->second == nullptr ||
        functions_.enqueue(0, nullptr, entry->second.get(), 0, nullptr, nullptr) != CL_SUCCESS) {
      break;
    }
    is_in_queue_ = true;
    first += piece.size();
    // The plan's flushes move to the end of their buffer. A failure shows in the wait that follows.
    if (first < end && std::ranges::any_of(piece, &BoundKernel::then_flush))
      api().clFlush(connection_.queue.get());
  }
  return first;
}

// Early versions of the extension order commands only by their sync points.
std::shared_ptr<void> CommandBuffers::Record(std::span<const BoundKernel> launches) const {
  cl_command_queue queue = connection_.queue.get();
  cl_int code = CL_SUCCESS;
  void* const made = functions_.create(1, &queue, nullptr, &code);
  if (code != CL_SUCCESS) return nullptr;
  std::shared_ptr<void> buffer(made, functions_.release);
  bool has_earlier = false;
  cl_uint point = 0;
  for (const BoundKernel& launch : launches) {
    if (launch.IsEmpty()) continue;
    const cl_uint earlier = point;
    if (functions_.add_kernel(made, nullptr, nullptr, launch.kernel.get(), launch.threads.size(),
                              nullptr, launch.threads.data(), launch.work_group.data(),
                              has_earlier ? 1 : 0, has_earlier ? &earlier : nullptr, &point,
                              nullptr) != CL_SUCCESS) {
      return nullptr;
    }
    has_earlier = true;
  }
  return has_earlier && functions_.finalize(made) == CL_SUCCESS ? buffer : nullptr;
}

}  // namespace kiln::cl
