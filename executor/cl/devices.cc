#include "executor/cl/devices.h"

#include <algorithm>
#include <array>

#include "absl/strings/ascii.h"
#include "executor/cl/api.h"
#include "executor/cl/executable.h"
#include "plan_format/support/status_macros.h"

namespace kiln::cl {
namespace {

// CL_DEVICE_PREFERRED_WORK_GROUP_SIZE_MULTIPLE, which drivers answer from OpenCL 3.0 on.
constexpr cl_device_info kPreferredGroupMultiple = 0x1067;

// Calls a clGetIDs function with the arguments before the count. A failure lists nothing.
template <typename Id, typename Function, typename... Arguments>
std::vector<Id> ListIds(Function get_ids, Arguments... arguments) {
  cl_uint count = 0;
  if (get_ids(arguments..., 0, nullptr, &count) != CL_SUCCESS) return {};
  std::vector<Id> ids(count);
  if (get_ids(arguments..., count, ids.data(), nullptr) != CL_SUCCESS) return {};
  return ids;
}

template <typename T>
T Property(cl_device_id device, cl_device_info property) {
  return Query<T>(api().clGetDeviceInfo, device, property);
}

std::string Text(cl_device_id device, cl_device_info property) {
  std::string text = QueryText(api().clGetDeviceInfo, device, property);
  absl::StripAsciiWhitespace(&text);
  return text;
}

GpuLimits ReadLimits(cl_device_id device) {
  // Room for more axes than any device has.
  using AxisSizes = std::array<size_t, 16>;
  GpuLimits limits;
  limits.group_size = std::min(Property<size_t>(device, CL_DEVICE_MAX_WORK_GROUP_SIZE),
                               Property<AxisSizes>(device, CL_DEVICE_MAX_WORK_ITEM_SIZES)[0]);
  limits.shared_bytes =
      std::min<uint64_t>(Property<cl_ulong>(device, CL_DEVICE_LOCAL_MEM_SIZE), kLargestBuffer);
  // Half of the room for arguments is left to scalars.
  limits.bindings = Property<size_t>(device, CL_DEVICE_MAX_PARAMETER_SIZE) / 2 / sizeof(cl_ulong);
  limits.buffer_bytes = BufferLimit(Property<cl_ulong>(device, CL_DEVICE_MAX_MEM_ALLOC_SIZE));
  limits.loop_iterations = LoopLimit(Text(device, CL_DEVICE_NAME));
  // groups_per_axis keeps its default: OpenCL has no query for it, yet NVIDIA has that limit.
  return limits;
}

GpuInfo Describe(cl_platform_id platform, cl_device_id device) {
  return {.backend = Backend::kOpenCl,
          .vendor = Text(device, CL_DEVICE_VENDOR),
          .name = Text(device, CL_DEVICE_NAME),
          .driver = {QueryText(api().clGetPlatformInfo, platform, CL_PLATFORM_NAME),
                     QueryText(api().clGetPlatformInfo, platform, CL_PLATFORM_VERSION),
                     Text(device, CL_DEVICE_VERSION), Text(device, CL_DRIVER_VERSION),
                     Text(device, CL_DEVICE_OPENCL_C_VERSION)},
          .is_cpu = (Property<cl_device_type>(device, CL_DEVICE_TYPE) & CL_DEVICE_TYPE_CPU) != 0,
          .compute_units = Property<cl_uint>(device, CL_DEVICE_MAX_COMPUTE_UNITS),
          .preferred_group_multiple =
              static_cast<uint32_t>(Property<size_t>(device, kPreferredGroupMultiple)),
          .limits = ReadLimits(device)};
}

bool IsUsable(cl_device_id device) {
  return Property<cl_bool>(device, CL_DEVICE_AVAILABLE) == CL_TRUE &&
         Property<cl_bool>(device, CL_DEVICE_COMPILER_AVAILABLE) == CL_TRUE;
}

}  // namespace

absl::StatusOr<std::vector<FoundDevice>> FindDevices() {
  KILN_RETURN_IF_ERROR(LoadApi().status());
  const auto platforms = ListIds<cl_platform_id>(api().clGetPlatformIDs);
  if (platforms.empty()) return absl::NotFoundError("the ICD loader lists no platform");
  std::vector<FoundDevice> found;
  for (cl_platform_id platform : platforms) {
    for (cl_device_id device :
         ListIds<cl_device_id>(api().clGetDeviceIDs, platform, CL_DEVICE_TYPE_ALL)) {
      if (!IsUsable(device)) continue;
      const GpuInfo info = Describe(platform, device);
      found.push_back(
          {info, [device, is_cpu = info.is_cpu] { return OpenContext(device, is_cpu); }});
    }
  }
  if (found.empty()) return absl::NotFoundError("no platform has a usable device");
  return found;
}

}  // namespace kiln::cl
