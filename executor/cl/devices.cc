#include "executor/cl/devices.h"

#include <algorithm>
#include <array>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "executor/cl/api.h"
#include "executor/cl/device_name.h"
#include "executor/cl/driver_facts.h"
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
  // Without image support the driver gives zeros.
  limits.read_images = Property<cl_uint>(device, CL_DEVICE_MAX_READ_IMAGE_ARGS);
  limits.written_images = Property<cl_uint>(device, CL_DEVICE_MAX_WRITE_IMAGE_ARGS);
  limits.texture_side =
      BufferLimit(std::min(Property<size_t>(device, CL_DEVICE_IMAGE2D_MAX_WIDTH),
                           Property<size_t>(device, CL_DEVICE_IMAGE2D_MAX_HEIGHT)));
  limits.image_buffer_texels =
      BufferLimit(std::min<uint64_t>(Property<size_t>(device, CL_DEVICE_IMAGE_MAX_BUFFER_SIZE),
                                     limits.buffer_bytes / kTexelChannels));
  // groups_per_axis keeps its default: OpenCL has no query for it, yet NVIDIA has that limit.
  return limits;
}

// NVIDIA's driver takes PTX, whose instructions follow from the compute capability. Those of a warp
// group exist in 9.0 alone.
std::vector<MatrixShape> ReadMatrixShapes(cl_device_id device) {
  constexpr cl_device_info kCapabilityMajor = 0x4000;
  if (Text(device, CL_DEVICE_VENDOR) != "NVIDIA Corporation" ||
      !absl::StrContains(Text(device, CL_DEVICE_EXTENSIONS), "cl_nv_device_attribute_query")) {
    return {};
  }
  const auto major = Property<cl_uint>(device, kCapabilityMajor);
  if (major < 8) return {};
  std::vector<MatrixShape> shapes = {{16, 8, 8, "tensorfloat32", "float32"},
                                     {16, 8, 16, "float16", "float32"},
                                     {16, 8, 32, "int8", "int32"}};
  if (major == 9) {
    shapes.insert(shapes.end(), {{64, 8, 16, "float16", "float32"}, {64, 8, 32, "int8", "int32"}});
  }
  return shapes;
}

GpuInfo Describe(cl_device_id device) {
  auto* const platform = Property<cl_platform_id>(device, CL_DEVICE_PLATFORM);
  return {
      .backend = Backend::kOpenCl,
      .vendor = Text(device, CL_DEVICE_VENDOR),
      .name = DeviceName(Text(device, CL_DEVICE_NAME), Text(device, CL_DEVICE_VERSION)),
      .driver = {QueryText(api().clGetPlatformInfo, platform, CL_PLATFORM_NAME),
                 QueryText(api().clGetPlatformInfo, platform, CL_PLATFORM_VERSION),
                 Text(device, CL_DEVICE_VERSION), Text(device, CL_DRIVER_VERSION),
                 Text(device, CL_DEVICE_OPENCL_C_VERSION)},
      .is_cpu = (Property<cl_device_type>(device, CL_DEVICE_TYPE) & CL_DEVICE_TYPE_CPU) != 0,
      .compute_units = Property<cl_uint>(device, CL_DEVICE_MAX_COMPUTE_UNITS),
      .preferred_group_multiple =
          static_cast<uint32_t>(Property<size_t>(device, kPreferredGroupMultiple)),
      .limits = ReadLimits(device),
      .has_half_arithmetic = absl::StrContains(Text(device, CL_DEVICE_EXTENSIONS), "cl_khr_fp16") &&
                             !AvoidsHalfArithmetic(Text(device, CL_DEVICE_NAME)),
      .features = {.matrix_shapes = ReadMatrixShapes(device)}};
}

bool IsUsable(cl_device_id device) {
  return Property<cl_bool>(device, CL_DEVICE_AVAILABLE) == CL_TRUE &&
         Property<cl_bool>(device, CL_DEVICE_COMPILER_AVAILABLE) == CL_TRUE;
}

// A constant rather than the host's core count, because it decides which kernels share a cached
// program. A CPU driver gets one thread: it charges by the program, and builds one at a time.
size_t BuildThreads(const GpuInfo& info) { return info.is_cpu ? 1 : 8; }

absl::StatusOr<std::shared_ptr<Context>> MakeContext(cl_device_id device, size_t build_threads) {
  Connection connection{device, build_threads};
  KILN_ASSIGN_OR_RETURN(connection.context, Create("create a context", api().clCreateContext,
                                                   nullptr, 1, &device, nullptr, nullptr));
  KILN_ASSIGN_OR_RETURN(connection.queue, Create("create a queue", api().clCreateCommandQueue,
                                                 connection.context.get(), device, 0));
  return OpenContext(std::move(connection));
}

}  // namespace

absl::StatusOr<FoundDevice> BorrowDevice(void* queue) {
  KILN_RETURN_IF_ERROR(LoadApi().status());
  auto* const borrowed = static_cast<cl_command_queue>(queue);
  auto* const device = Query<cl_device_id>(api().clGetCommandQueueInfo, borrowed, CL_QUEUE_DEVICE);
  auto* const context = Query<cl_context>(api().clGetCommandQueueInfo, borrowed, CL_QUEUE_CONTEXT);
  if (device == nullptr || context == nullptr)
    return absl::InvalidArgumentError("that is no OpenCL queue");
  if ((Query<cl_command_queue_properties>(api().clGetCommandQueueInfo, borrowed,
                                          CL_QUEUE_PROPERTIES) &
       CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE) != 0) {
    return absl::InvalidArgumentError("the OpenCL queue must be in order");
  }
  const GpuInfo info = Describe(device);
  api().clRetainContext(context);
  api().clRetainCommandQueue(borrowed);
  const auto only = OpenContext(
      {device, BuildThreads(info), Owned<cl_context>(context), Owned<cl_command_queue>(borrowed)});
  return FoundDevice{info, [only] { return only; }};
}

absl::StatusOr<std::vector<FoundDevice>> FindDevices() {
  KILN_RETURN_IF_ERROR(LoadApi().status());
  const auto platforms = ListIds<cl_platform_id>(api().clGetPlatformIDs);
  if (platforms.empty()) return absl::NotFoundError("the ICD loader lists no platform");
  std::vector<FoundDevice> found;
  for (cl_platform_id platform : platforms) {
    for (cl_device_id device :
         ListIds<cl_device_id>(api().clGetDeviceIDs, platform, CL_DEVICE_TYPE_ALL)) {
      if (!IsUsable(device)) continue;
      const GpuInfo info = Describe(device);
      found.push_back(
          {info, [device, threads = BuildThreads(info)] { return MakeContext(device, threads); }});
    }
  }
  if (found.empty()) return absl::NotFoundError("no platform has a usable device");
  return found;
}

}  // namespace kiln::cl
