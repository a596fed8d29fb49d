#pragma once

#include <cstddef>
#include <cstdint>
#include <variant>

// Memory of the app's that holds an input or receives an output. Kiln never owns it.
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

// The size that a GlBuffer needs for so many bytes: a shader reaches it in whole words.
constexpr uint64_t InWholeWords(uint64_t bytes) { return (bytes + 3) / 4 * 4; }

// Always refused.
struct VulkanObject {};

// The alternatives are in the order of ObjectType.
using TensorObject = std::variant<CpuMemory, ClBuffer, ClImage, GlBuffer, GlTexture, VulkanObject>;

// A cl_context and a cl_command_queue: where an app makes OpenCL objects, and orders its work on
// them.
struct ClHandles {
  void* context = nullptr;
  void* queue = nullptr;
};

}  // namespace kiln
