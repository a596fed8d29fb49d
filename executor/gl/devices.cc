#include "executor/gl/devices.h"

#include <algorithm>
#include <array>
#include <span>
#include <utility>

#include "executor/gl/api.h"
#include "executor/gl/context_thread.h"
#include "executor/gl/executable.h"
#include "plan_format/support/status_macros.h"

namespace kiln::gl {
namespace {

// From GL_KHR_shader_subgroup and GL_NV_shader_thread_group.
constexpr GLenum kSubgroupSize = 0x9532;
constexpr GLenum kSubgroupStages = 0x9533;
constexpr GLenum kSubgroupOperations = 0x9534;
constexpr uint32_t kSubgroupShuffleBit = 0x10;
constexpr GLenum kMultiprocessorCount = 0x933B;

// One display for each device, or the default one where EGL does not enumerate devices.
std::vector<EGLDisplay> ListDisplays() {
  std::array<EGLDeviceEXT, 32> devices{};
  EGLint count = 0;
  if (api().eglQueryDevicesEXT != nullptr && api().eglGetPlatformDisplayEXT != nullptr) {
    api().eglQueryDevicesEXT(devices.size(), devices.data(), &count);
  }
  std::vector<EGLDisplay> displays;
  for (EGLDeviceEXT device : std::span(devices).first(count)) {
    displays.push_back(api().eglGetPlatformDisplayEXT(EGL_PLATFORM_DEVICE_EXT, device, nullptr));
  }
  if (displays.empty()) displays.push_back(api().eglGetDisplay(EGL_DEFAULT_DISPLAY));
  std::erase(displays, EGL_NO_DISPLAY);
  return displays;
}

// Zero if the driver does not know the property. NVIDIA answers without listing the extension, and
// device classes, by which records and caches are kept, hold that answer.
uint32_t Number(GLenum property) {
  GLint64 value = 0;
  api().glGetInteger64v(property, &value);
  TakeErrors("query the device").IgnoreError();
  return std::min<uint64_t>(value, UINT32_MAX);
}

uint32_t NumberOnAxis(GLenum property, GLuint axis) {
  GLint value = 0;
  api().glGetIntegeri_v(property, axis, &value);
  return std::min<uint32_t>(value, INT32_MAX);
}

std::string Text(const char* characters) { return characters == nullptr ? "" : characters; }

GpuLimits ReadLimits(const std::string& name) {
  return {
      .group_size = std::min(Number(GL_MAX_COMPUTE_WORK_GROUP_INVOCATIONS),
                             NumberOnAxis(GL_MAX_COMPUTE_WORK_GROUP_SIZE, 0)),
      .shared_bytes = Number(GL_MAX_COMPUTE_SHARED_MEMORY_SIZE),
      .bindings = std::min({Number(GL_MAX_COMPUTE_SHADER_STORAGE_BLOCKS),
                            Number(GL_MAX_SHADER_STORAGE_BUFFER_BINDINGS),
                            Number(GL_MAX_COMBINED_SHADER_OUTPUT_RESOURCES), kMostBindingPoints}),
      .buffer_bytes = BufferLimit(Number(GL_MAX_SHADER_STORAGE_BLOCK_SIZE)),
      .groups_per_axis = std::min({NumberOnAxis(GL_MAX_COMPUTE_WORK_GROUP_COUNT, 0),
                                   NumberOnAxis(GL_MAX_COMPUTE_WORK_GROUP_COUNT, 1),
                                   NumberOnAxis(GL_MAX_COMPUTE_WORK_GROUP_COUNT, 2)}),
      .loop_iterations = LoopLimit(name),
      .read_images = std::min(Number(GL_MAX_COMPUTE_TEXTURE_IMAGE_UNITS), kMostBindingPoints),
      .written_images = std::min(
          {Number(GL_MAX_COMPUTE_IMAGE_UNIFORMS), Number(GL_MAX_IMAGE_UNITS), kMostBindingPoints}),
      .texture_side = Number(GL_MAX_TEXTURE_SIZE)};
}

// There is no such query for compute shaders, which run on the same units as fragment shaders.
bool IsMediumPrecisionNarrow() {
  constexpr GLint kFloatDigits = 23;
  std::array<GLint, 2> range{};
  GLint digits = kFloatDigits;
  api().glGetShaderPrecisionFormat(GL_FRAGMENT_SHADER, GL_MEDIUM_FLOAT, range.data(), &digits);
  return digits < kFloatDigits;
}

GpuFeatures ReadFeatures() {
  const bool can_shuffle = (Number(kSubgroupStages) & GL_COMPUTE_SHADER_BIT) != 0 &&
                           (Number(kSubgroupOperations) & kSubgroupShuffleBit) != 0;
  return {.subgroup_size = can_shuffle ? Number(kSubgroupSize) : 0};
}

GpuInfo DescribeCurrentContext(EGLDisplay display) {
  const std::string name = CurrentString(GL_RENDERER);
  return {.backend = Backend::kOpenGl,
          .vendor = CurrentString(GL_VENDOR),
          .name = name,
          .driver = {CurrentString(GL_VERSION), CurrentString(GL_SHADING_LANGUAGE_VERSION),
                     Text(api().eglQueryString(display, EGL_VENDOR)),
                     Text(api().eglQueryString(display, EGL_VERSION))},
          .is_cpu = IsSoftwareRenderer(name),
          .compute_units = Number(kMultiprocessorCount),
          .preferred_group_multiple = Number(kSubgroupSize),
          .limits = ReadLimits(name),
          .has_half_arithmetic = IsMediumPrecisionNarrow(),
          .features = ReadFeatures()};
}

absl::StatusOr<GpuInfo> Describe(ContextAccess& context, EGLDisplay display) {
  GpuInfo info;
  const auto describe = [&] {
    info = DescribeCurrentContext(display);
    return Annotate(Validate(info), info.name);
  };
  KILN_RETURN_IF_ERROR(context.Call(describe, {}));
  return info;
}

// Only a context can describe its device, so the one made here is kept for whoever first opens it.
absl::StatusOr<FoundDevice> Probe(EGLDisplay display) {
  KILN_ASSIGN_OR_RETURN(std::shared_ptr<ContextThread> thread, ContextThread::Start(display));
  KILN_ASSIGN_OR_RETURN(GpuInfo info, Describe(*thread, display));
  auto open = [display, thread]() mutable -> absl::StatusOr<std::shared_ptr<Context>> {
    if (thread == nullptr) {
      KILN_ASSIGN_OR_RETURN(thread, ContextThread::Start(display));
    }
    return OpenContext(std::exchange(thread, nullptr));
  };
  return FoundDevice{std::move(info), std::move(open)};
}

}  // namespace

absl::StatusOr<FoundDevice> BorrowDevice() {
  KILN_ASSIGN_OR_RETURN(const std::shared_ptr<BorrowedContext> borrowed, BorrowedContext::Borrow());
  KILN_ASSIGN_OR_RETURN(GpuInfo info, Describe(*borrowed, borrowed->display()));
  return FoundDevice{std::move(info), [only = OpenContext(borrowed)] { return only; }};
}

absl::StatusOr<std::vector<FoundDevice>> FindDevices() {
  KILN_RETURN_IF_ERROR(LoadApi().status());
  std::vector<FoundDevice> found;
  absl::Status first_failure;
  for (EGLDisplay display : ListDisplays()) {
    absl::StatusOr<FoundDevice> device = Probe(display);
    first_failure.Update(device.status());
    if (device.ok()) found.push_back(*std::move(device));
  }
  if (!found.empty()) return found;
  return first_failure.ok() ? absl::NotFoundError("EGL lists no device") : first_failure;
}

}  // namespace kiln::gl
