#include "plan_format/device/gpu_info_table.h"

namespace kiln {
namespace {

flatbuffers::Offset<fb::GpuFeatures> PackFeatures(flatbuffers::FlatBufferBuilder& builder,
                                                  const GpuFeatures& features) {
  if (features == GpuFeatures()) return {};
  std::vector<flatbuffers::Offset<fb::MatrixShape>> shapes;
  shapes.reserve(features.matrix_shapes.size());
  for (const auto& [rows, columns, depth, operands, sums] : features.matrix_shapes) {
    shapes.push_back(
        fb::CreateMatrixShapeDirect(builder, rows, columns, depth, operands.c_str(), sums.c_str()));
  }
  return fb::CreateGpuFeaturesDirect(
      builder, features.subgroup_size, features.has_16bit_storage, features.has_8bit_storage,
      features.has_16bit_integers, features.has_8bit_integers, features.has_dot_products, &shapes);
}

GpuFeatures UnpackFeatures(const fb::GpuFeatures* table) {
  if (table == nullptr) return {};
  GpuFeatures features = {.subgroup_size = table->subgroup_size(),
                          .has_16bit_storage = table->has_16bit_storage(),
                          .has_8bit_storage = table->has_8bit_storage(),
                          .has_16bit_integers = table->has_16bit_integers(),
                          .has_8bit_integers = table->has_8bit_integers(),
                          .has_dot_products = table->has_dot_products()};
  for (const fb::MatrixShape* shape : *table->matrix_shapes()) {
    features.matrix_shapes.push_back({shape->rows(), shape->columns(), shape->depth(),
                                      shape->operands()->str(), shape->sums()->str()});
  }
  return features;
}

}  // namespace

flatbuffers::Offset<fb::GpuInfo> Pack(flatbuffers::FlatBufferBuilder& builder, const GpuInfo& gpu) {
  const auto vendor = builder.CreateString(gpu.vendor);
  const auto name = builder.CreateString(gpu.name);
  const auto driver = builder.CreateVectorOfStrings(gpu.driver);
  const auto limits = fb::CreateGpuLimits(builder, gpu.limits.group_size, gpu.limits.shared_bytes,
                                          gpu.limits.bindings, gpu.limits.buffer_bytes,
                                          gpu.limits.groups_per_axis, gpu.limits.loop_iterations,
                                          gpu.limits.read_images, gpu.limits.written_images,
                                          gpu.limits.texture_side, gpu.limits.image_buffer_texels);
  const auto features = PackFeatures(builder, gpu.features);
  return fb::CreateGpuInfo(builder, static_cast<fb::Backend>(gpu.backend), vendor, name, driver,
                           gpu.is_cpu, gpu.compute_units, gpu.preferred_group_multiple, limits,
                           gpu.has_half_arithmetic, features);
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
          .has_half_arithmetic = table.has_half_arithmetic(),
          .features = UnpackFeatures(table.features())};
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
