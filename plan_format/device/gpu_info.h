#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "plan_format/support/digest.h"

namespace kiln {

enum class Backend : uint8_t { kOpenCl, kOpenGl, kVulkan };
// In the order in which they are tried when nothing is known of their speed.
inline constexpr std::array kBackends = {Backend::kOpenCl, Backend::kOpenGl, Backend::kVulkan};

// "cl", "gl" or "vk".
std::string Name(Backend backend);

// No buffer is larger, so a byte offset always fits a kernel's int.
inline constexpr uint64_t kLargestBuffer = uint64_t{1} << 30;

// What a device allows. The defaults are the least that OpenGL ES 3.1 promises.
struct GpuLimits {
  // Threads in a work group, which is always one-dimensional.
  uint32_t group_size = 128;
  uint32_t shared_bytes = 16384;
  // The buffers and written images of one kernel, together.
  uint32_t bindings = 4;
  // Rounded down to a power of two and at most 1 GiB, so that boards differing only in memory
  // share plans.
  uint64_t buffer_bytes = uint64_t{1} << 27;
  uint32_t groups_per_axis = 65535;
  // Loop iterations that one thread may run in all; 0 means any number. llvmpipe has such a limit.
  uint32_t loop_iterations = 0;
  // The images of one kernel.
  uint32_t read_images = 16;
  uint32_t written_images = 4;
  // Texels along a side of a texture, and in an image buffer; 0 where there is no such thing. The
  // latter is rounded as `buffer_bytes` is.
  uint32_t texture_side = 2048;
  uint32_t image_buffer_texels = 0;

  bool operator==(const GpuLimits&) const = default;
};

// What older OpenCL drivers call every model. A plan for that name suits them all.
inline constexpr char kAnyAdreno[] = "QUALCOMM Adreno(TM)";

// A product that the threads of a subgroup compute together: [rows, depth] by [depth, columns].
struct MatrixShape {
  uint32_t rows = 0;
  uint32_t columns = 0;
  uint32_t depth = 0;
  // Such as "float16", "bfloat16", "int8", "float32" or "int32".
  std::string operands;
  std::string sums;

  auto operator<=>(const MatrixShape&) const = default;
};

// What a device offers beyond the baseline of its back end. A plan that was made for none of it
// runs on the device too.
struct GpuFeatures {
  // The threads of a subgroup, if they can swap values and fill a group that is a multiple of them.
  uint32_t subgroup_size = 0;
  // Buffers with elements that narrow, and arithmetic on such integers.
  bool has_16bit_storage = false;
  bool has_8bit_storage = false;
  bool has_16bit_integers = false;
  bool has_8bit_integers = false;
  // Of four bytes with four bytes, in hardware.
  bool has_dot_products = false;
  std::vector<MatrixShape> matrix_shapes;

  bool operator==(const GpuFeatures&) const = default;
};

// A device as its driver describes it.
struct GpuInfo {
  Backend backend = Backend::kOpenCl;
  std::string vendor;
  std::string name;
  // Every string that identifies the driver build. They never affect a plan.
  std::vector<std::string> driver;
  bool is_cpu = false;
  // 0 where the API does not say.
  uint32_t compute_units = 0;
  uint32_t preferred_group_multiple = 0;
  GpuLimits limits;
  // cl_khr_fp16, a mediump that is narrower than highp, or shaderFloat16.
  bool has_half_arithmetic = false;
  GpuFeatures features;

  bool operator==(const GpuInfo&) const = default;
};

// A hexadecimal digest of all fields but `driver` and `features`. Devices of one class share tuning
// records, and those with equal features share plans.
std::string DeviceClass(const GpuInfo& gpu);

// Of every string that identifies the device and its driver. Binaries and proofs hold for one.
Digest DriverDigest(const GpuInfo& gpu);

// Refuses values that no device has, such as a group size of zero.
absl::Status Validate(const GpuInfo& gpu);

// The FlatBuffer that a device sends to the server. Decoding verifies and validates.
std::string EncodeGpuInfo(const GpuInfo& gpu);
absl::StatusOr<GpuInfo> DecodeGpuInfo(std::string_view bytes);

}  // namespace kiln
