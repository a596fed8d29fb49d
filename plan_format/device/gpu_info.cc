#include "plan_format/device/gpu_info.h"

#include <bit>

#include "absl/strings/str_cat.h"
#include "plan_format/device/flat_file.h"
#include "plan_format/device/gpu_info_table.h"
#include "plan_format/support/names.h"
#include "plan_format/support/status_macros.h"

namespace kiln {
namespace {

constexpr const char* kIdentifier = "KGPU";
constexpr size_t kLargestEncoding = 1 << 15;
constexpr size_t kLongestText = 1024;
constexpr size_t kMostDriverStrings = 16;
constexpr uint64_t kMostThreads = 1 << 16;
constexpr uint64_t kSmallestBuffer = 16;

absl::Status CheckRange(const char* field, uint64_t value, uint64_t least, uint64_t most) {
  if (value >= least && value <= most) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat(field, " is ", value, ", but must be from ", least, " to ", most));
}

absl::Status ValidateLimits(const GpuLimits& limits) {
  KILN_RETURN_IF_ERROR(CheckRange("limits.group_size", limits.group_size, 1, kMostThreads));
  KILN_RETURN_IF_ERROR(CheckRange("limits.shared_bytes", limits.shared_bytes, 0, kLargestBuffer));
  KILN_RETURN_IF_ERROR(CheckRange("limits.bindings", limits.bindings, 1, INT32_MAX));
  KILN_RETURN_IF_ERROR(
      CheckRange("limits.buffer_bytes", limits.buffer_bytes, kSmallestBuffer, kLargestBuffer));
  KILN_RETURN_IF_ERROR(CheckRange("limits.texture_side", limits.texture_side, 0, kLargestBuffer));
  KILN_RETURN_IF_ERROR(
      CheckRange("limits.image_buffer_texels", limits.image_buffer_texels, 0, kLargestBuffer));
  return CheckRange("limits.groups_per_axis", limits.groups_per_axis, 1, INT32_MAX);
}

absl::Status ValidateFeatures(const GpuFeatures& features) {
  constexpr size_t kMostMatrixShapes = 128;
  constexpr size_t kLongestTypeName = 16;
  const uint32_t size = features.subgroup_size;
  KILN_RETURN_IF_ERROR(CheckRange("features.subgroup_size", size, 0, kMostThreads));
  if (std::popcount(size) > 1)
    return absl::InvalidArgumentError("features.subgroup_size is no power of two");
  for (const MatrixShape& shape : features.matrix_shapes) {
    for (const uint32_t extent : {shape.rows, shape.columns, shape.depth})
      KILN_RETURN_IF_ERROR(CheckRange("an extent of a matrix shape", extent, 1, kMostThreads));
    for (const size_t length : {shape.operands.size(), shape.sums.size()})
      KILN_RETURN_IF_ERROR(
          CheckRange("the length of a matrix's type", length, 1, kLongestTypeName));
  }
  return CheckRange("the number of matrix shapes", features.matrix_shapes.size(), 0,
                    kMostMatrixShapes);
}

}  // namespace

std::string Name(Backend backend) { return NameIn({"cl", "gl", "vk"}, backend); }

// Tuning records are stored under this, so it never takes another field. RequestKey covers the
// rest.
std::string DeviceClass(const GpuInfo& gpu) {
  const GpuLimits& limits = gpu.limits;
  const std::string kind = absl::StrCat(gpu.is_cpu, " ", gpu.compute_units, " ",
                                        gpu.preferred_group_multiple, " ", gpu.has_half_arithmetic);
  const std::string allowed =
      absl::StrCat(limits.group_size, " ", limits.shared_bytes, " ", limits.bindings, " ",
                   limits.buffer_bytes, " ", limits.groups_per_axis, " ", limits.loop_iterations);
  const std::string images = absl::StrCat(limits.read_images, " ", limits.written_images, " ",
                                          limits.texture_side, " ", limits.image_buffer_texels);
  return Digest::OfFields({Name(gpu.backend), gpu.vendor, gpu.name, kind, allowed, images}).Hex();
}

Digest DriverDigest(const GpuInfo& gpu) {
  Digest digest = Digest::OfFields({Name(gpu.backend), gpu.vendor, gpu.name});
  for (const std::string& text : gpu.driver) digest = Digest::OfFields({digest.Hex(), text});
  return digest;
}

absl::Status Validate(const GpuInfo& gpu) {
  if (gpu.backend > kBackends.back()) return absl::InvalidArgumentError("unknown back end");
  KILN_RETURN_IF_ERROR(CheckRange("the length of vendor", gpu.vendor.size(), 0, kLongestText));
  KILN_RETURN_IF_ERROR(CheckRange("the length of name", gpu.name.size(), 0, kLongestText));
  KILN_RETURN_IF_ERROR(
      CheckRange("the number of driver strings", gpu.driver.size(), 0, kMostDriverStrings));
  for (const std::string& text : gpu.driver) {
    KILN_RETURN_IF_ERROR(CheckRange("the length of a driver string", text.size(), 0, kLongestText));
  }
  KILN_RETURN_IF_ERROR(CheckRange("compute_units", gpu.compute_units, 0, kMostThreads));
  KILN_RETURN_IF_ERROR(
      CheckRange("preferred_group_multiple", gpu.preferred_group_multiple, 0, kMostThreads));
  KILN_RETURN_IF_ERROR(ValidateFeatures(gpu.features));
  return ValidateLimits(gpu.limits);
}

std::string EncodeGpuInfo(const GpuInfo& gpu) {
  flatbuffers::FlatBufferBuilder builder;
  return FinishFlatFile(builder, Pack(builder, gpu), kIdentifier);
}

absl::StatusOr<GpuInfo> DecodeGpuInfo(std::string_view bytes) {
  KILN_RETURN_IF_ERROR(CheckRange("the size of the GpuInfo", bytes.size(), 1, kLargestEncoding));
  const FlatFile<fb::GpuInfo> flat(bytes, kIdentifier);
  if (flat.root() == nullptr) return absl::InvalidArgumentError("the GpuInfo is damaged");
  GpuInfo gpu = Unpack(*flat.root());
  KILN_RETURN_IF_ERROR(Annotate(Validate(gpu), "invalid GpuInfo"));
  return gpu;
}

}  // namespace kiln
