#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <variant>

#include "plan_format/plan/frame_view.h"

// Objects of the app's, such as memory that holds an input or receives an output. Kiln never owns
// them.
namespace kiln {

struct CpuMemory {
  void* data = nullptr;
  size_t size = 0;
};

// Each is a cl_mem of the device's context. The image is two-dimensional.
struct ClBuffer {
  void* memory = nullptr;
};
struct ClImage {
  void* memory = nullptr;
};

// Names in the borrowed context. The texture is a GL_TEXTURE_2D, and for an output immutable.
struct GlBuffer {
  uint32_t name = 0;
};
struct GlTexture {
  uint32_t name = 0;
};

// The size that a GlBuffer or a VulkanBuffer needs for so many bytes: a shader reaches it in whole
// words.
constexpr uint64_t InWholeWords(uint64_t bytes) { return (bytes + 3) / 4 * 4; }

// Vulkan cannot be asked what an object is, so the app says. The fields are as in kiln/executor.h.
struct VulkanBuffer {
  uint64_t buffer = 0;
  uint64_t offset = 0;
  uint64_t size = 0;
};
struct VulkanTexture {
  uint64_t image = 0;
  int32_t format = 0;
  int32_t layout = 0;
  uint32_t width = 0;
  uint32_t height = 0;
};

// The external images, each of which holds one frame. The first is a name in the borrowed context.
// The others need last only until they are bound, since the driver then holds them.
struct GlExternalTexture {
  uint32_t name = 0;
  PictureSize size;
};
// As kiln_dma_buf.
struct DmaBuf {
  struct Plane {
    int descriptor = -1;
    uint32_t offset = 0;
    uint32_t row_bytes = 0;
  };

  uint32_t fourcc = 0;
  std::optional<uint64_t> modifier;
  size_t plane_count = 0;
  std::array<Plane, 4> planes;
  PictureSize size;
  YuvColors colors = YuvColors::k601Full;
};
// An AHardwareBuffer.
struct HardwareBuffer {
  const void* buffer = nullptr;
  PictureSize size;
};

// The alternatives are in the order of ObjectType.
using TensorObject = std::variant<CpuMemory, ClBuffer, ClImage, GlBuffer, GlTexture, VulkanBuffer,
                                  VulkanTexture, GlExternalTexture, DmaBuf, HardwareBuffer>;

// A cl_context and a cl_command_queue: where an app makes OpenCL objects, and orders its work on
// them.
struct ClHandles {
  void* context = nullptr;
  void* queue = nullptr;
};

// As kiln_vulkan_device.
struct VulkanHandles {
  void* instance = nullptr;
  void* physical_device = nullptr;
  void* device = nullptr;
  void* queue = nullptr;
  uint32_t queue_family = 0;
  bool has_float16 = false;
  bool has_full_subgroups = false;
};

// A VkSemaphore, with 0 if it is binary and else a value of its timeline.
struct VulkanSemaphore {
  uint64_t semaphore = 0;
  uint64_t value = 0;
};

struct Semaphores {
  std::span<const VulkanSemaphore> waits;
  std::span<const VulkanSemaphore> signals;
};

}  // namespace kiln
