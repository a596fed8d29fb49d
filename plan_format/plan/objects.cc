#include "plan_format/plan/objects.h"

#include <algorithm>

#include "plan_format/support/names.h"

namespace kiln {

std::string Name(StorageType type) {
  return NameIn({"buffer", "image-buffer", "texture", "external-texture"}, type);
}

std::string Name(ObjectType type) {
  return NameIn({"cpu", "cl-buffer", "cl-image", "gl-buffer", "gl-texture", "vulkan-buffer",
                 "vulkan-texture", "gl-external", "dma-buf", "hardware-buffer"},
                type);
}

std::string Name(Layout layout) { return NameIn({"bhwc", "dhwc4", "hwdc4", "hdwc4"}, layout); }

std::optional<Backend> BackendOf(ObjectType type) {
  if (type == ObjectType::kCpuMemory) return std::nullopt;
  if (type <= ObjectType::kClImage) return Backend::kOpenCl;
  return type <= ObjectType::kGlTexture || IsExternalImage(type) ? Backend::kOpenGl
                                                                 : Backend::kVulkan;
}

StorageType StorageTypeOf(ObjectType type) {
  if (type >= ObjectType::kGlExternalTexture) return StorageType::kExternalTexture;
  const bool is_texture = type == ObjectType::kClImage || type == ObjectType::kGlTexture ||
                          type == ObjectType::kVulkanTexture;
  return is_texture ? StorageType::kTexture : StorageType::kBuffer;
}

bool IsGlName(ObjectType type) {
  return type == ObjectType::kGlBuffer || type == ObjectType::kGlTexture ||
         type == ObjectType::kGlExternalTexture;
}

std::array<int64_t, 4> SlicedExtents(const Shape& shape) {
  const auto last_axes = std::min<int64_t>(std::ssize(shape), 3);
  std::array<int64_t, 4> extents = {ElementCount({shape.begin(), shape.end() - last_axes}), 1, 1,
                                    1};
  std::copy_backward(shape.end() - last_axes, shape.end(), extents.end());
  extents[3] = extents[3] / kTexelChannels + (extents[3] % kTexelChannels != 0 ? 1 : 0);
  return extents;
}

Shape LaidOutShape(const Shape& shape, Layout layout) {
  if (layout == Layout::kBhwc) return shape;
  const std::array<int64_t, 4> axes = InLayoutOrder(SlicedExtents(shape), layout);
  return {axes[0], axes[1], axes[2], axes[3], kTexelChannels};
}

int64_t TextureWidth(const Shape& shape, Layout layout) {
  const auto [batch, height, width, slices] = SlicedExtents(shape);
  return layout == Layout::kHwdc4 ? width * slices : width;
}

}  // namespace kiln
