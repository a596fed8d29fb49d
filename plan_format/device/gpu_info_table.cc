#include "plan_format/device/gpu_info_table.h"

namespace kiln {

flatbuffers::Offset<fb::GpuInfo> Pack(flatbuffers::FlatBufferBuilder& builder, const GpuInfo& gpu) {
  const auto vendor = builder.CreateString(gpu.vendor);
  const auto name = builder.CreateString(gpu.name);
  const auto driver = builder.CreateVectorOfStrings(gpu.driver);
  const auto limits = fb::CreateGpuLimits(builder, gpu.limits.group_size, gpu.limits.shared_bytes,
                                          gpu.limits.bindings, gpu.limits.buffer_bytes,
                                          gpu.limits.groups_per_axis, gpu.limits.loop_iterations,
                                          gpu.limits.read_images, gpu.limits.written_images,
                                          gpu.limits.texture_side, gpu.limits.image_buffer_texels);
  return fb::CreateGpuInfo(builder, static_cast<fb::Backend>(gpu.backend), vendor, name, driver,
                           gpu.is_cpu, gpu.compute_units, gpu.preferred_group_multiple, limits,
                           gpu.has_half_arithmetic);
}

GpuInfo Unpack(const fb::GpuInfo& table) {
  const fb::GpuLimits& limits = *table.limits();
  return {.backend = static_cast<Backend>(table.backend()),
          .vendor = table.vendor()->str(),
          .name = table.name()->str(),
          .driver = UnpackStrings(*table.driver()),
          .is_cpu = table.is_cpu(),
          .compute_units = table.compute_units(),
          .preferred_group_multiple = table.preferred_group_multiple(),
          .limits = {.group_size = limits.group_size(),
                     .shared_bytes = limits.shared_bytes(),
                     .bindings = limits.bindings(),
                     .buffer_bytes = limits.buffer_bytes(),
                     .groups_per_axis = limits.groups_per_axis(),
                     .loop_iterations = limits.loop_iterations(),
                     .read_images = limits.read_images(),
                     .written_images = limits.written_images(),
                     .texture_side = limits.texture_side(),
                     .image_buffer_texels = limits.image_buffer_texels()},
          .has_half_arithmetic = table.has_half_arithmetic()};
}

std::vector<std::string> UnpackStrings(
    const flatbuffers::Vector<flatbuffers::Offset<flatbuffers::String>>& strings) {
  std::vector<std::string> result;
  result.reserve(strings.size());
  for (const flatbuffers::String* text : strings) result.push_back(text->str());
  return result;
}

std::string BytesOf(const flatbuffers::FlatBufferBuilder& builder) {
  return {reinterpret_cast<const char*>(builder.GetBufferPointer()), builder.GetSize()};
}

}  // namespace kiln
