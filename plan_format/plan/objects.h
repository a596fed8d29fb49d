#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>

#include "plan_format/device/gpu_info.h"
#include "plan_format/plan/tensor.h"

// What tensors live in on a device, and how their elements are arranged there. The numbers of the
// enumerations are part of the plan format.
namespace kiln {

// Images, which are all but the first, hold texels of four channels. A kernel either reads an image
// or writes it. The last is a GL_TEXTURE_EXTERNAL_OES: only a camera's frame is one, and only read.
enum class StorageType : uint8_t { kBuffer, kImageBuffer, kTexture, kExternalTexture };
inline constexpr int kTexelChannels = 4;

// What an app passes for an input or output.
enum class ObjectType : uint8_t {
  kCpuMemory,
  kClBuffer,
  kClImage,
  kGlBuffer,
  kGlTexture,
  kVulkanBuffer,
  kVulkanTexture,
  // These three hold a camera's frame, which OpenGL ES reads as an external texture.
  kGlExternalTexture,
  kDmaBuf,
  kHardwareBuffer
};
inline constexpr ObjectType kLastObjectType = ObjectType::kHardwareBuffer;

// The axes, outermost first. A tensor's last three are H, W and C; those that it lacks are 1, and
// any before them are B. kBhwc is dense. The others cut C into D slices of four, and have B
// outermost. The lanes past C are ignored in an input and zero in an output.
enum class Layout : uint8_t { kBhwc, kDhwc4, kHwdc4, kHdwc4 };

// "buffer", "image-buffer", "texture" or "external-texture".
std::string Name(StorageType type);
// "cpu", "cl-buffer", "cl-image", "gl-buffer", "gl-texture", "vulkan-buffer", "vulkan-texture",
// "gl-external", "dma-buf" or "hardware-buffer".
std::string Name(ObjectType type);
// "bhwc", "dhwc4", "hwdc4" or "hdwc4".
std::string Name(Layout layout);

// Nothing for CPU memory, which suits all.
std::optional<Backend> BackendOf(ObjectType type);
StorageType StorageTypeOf(ObjectType type);
inline bool IsExternalImage(ObjectType type) {
  return StorageTypeOf(type) == StorageType::kExternalTexture;
}
// Whether it is a name in the app's OpenGL ES context, which the device must therefore borrow.
bool IsGlName(ObjectType type);

// The extents B, H, W and D of a tensor.
std::array<int64_t, 4> SlicedExtents(const Shape& shape);
// Those four, or any four values that go with them, in the order of a layout other than kBhwc.
template <typename T>
std::array<T, 4> InLayoutOrder(const std::array<T, 4>& bhwd, Layout layout) {
  const auto& [b, h, w, d] = bhwd;
  if (layout == Layout::kDhwc4) return {b, d, h, w};
  return layout == Layout::kHdwc4 ? std::array{b, h, d, w} : bhwd;
}

// The dense tensor that has the elements where the layout puts them, such as [B, D, H, W, 4].
Shape LaidOutShape(const Shape& shape, Layout layout);
// The width of a texture in a layout other than kBhwc: W, or W * D for kHwdc4. The other axes make
// its height.
int64_t TextureWidth(const Shape& shape, Layout layout);

}  // namespace kiln
