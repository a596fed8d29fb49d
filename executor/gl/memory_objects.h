#pragma once

#include <span>
#include <vector>

#include "absl/status/status.h"
#include "executor/gl/context_access.h"
#include "executor/gl/dispatches.h"
#include "executor/gl/rgb_copier.h"
#include "executor/runtime/backend.h"

namespace kiln::gl {

// The buffers and textures of a plan, Kiln's own and the app's. Everything here needs their context
// current. See Executable for what the functions mean.
class MemoryObjects {
 public:
  // Adds what it makes to `owned`, which must outlive it.
  explicit MemoryObjects(OwnedNames& owned) : owned_(owned) {}

  absl::Status Allocate(const Plan& plan);

  // Adds a name for each cache buffer, which the caller owns; and exchanges those with its own.
  absl::Status AllocateCache(std::vector<GLuint>& names) const;
  void SwapCache(std::vector<GLuint>& names);

  absl::Status Attach(const Region& region, const TensorObject& object);
  // Checks the app's objects, which it may have deleted or resized since they were attached, and
  // makes its frames readable. Only those that the dispatches bind count, since the others may be
  // another entry point's. It may change the program in use.
  absl::Status Admit(std::span<const Dispatch> dispatches);
  // The program that takes it is in use.
  void Bind(const Binding& binding) const;

  absl::Status Write(const Region& region, const void* bytes) const;
  absl::Status Read(const Region& region, void* bytes);
  absl::Status Fill(const Region& region, uint8_t byte) const;

 private:
  absl::Status AllocateTexture(uint32_t index);
  absl::Status AdmitFrame(uint32_t index);
  absl::Status CheckCallers(const Region& region, GLuint name) const;
  absl::Status ReadBuffer(const Region& region, void* bytes);
  absl::Status ReadTexture(const Region& region, void* bytes) const;

  OwnedNames& owned_;
  std::vector<Buffer> buffers_;
  // By buffer; 0 until the app's is attached. For an external texture, the GL_TEXTURE_2D behind it
  // if that is Kiln's.
  std::vector<GLuint> names_;
  std::vector<Region> callers_;
  // By buffer: what kernels read for an external texture. It is one of `owned_`.
  std::vector<const ExternalImage*> read_images_;
  RgbCopier copier_;
  GLuint sampler_ = 0;
  GLuint staging_ = 0;
  uint64_t staging_size_ = 0;
};

}  // namespace kiln::gl
