#include "executor/gl/context_access.h"

namespace kiln::gl {

void OwnedNames::Delete() const {
  for (const GLuint program : programs) api().glDeleteProgram(program);
  api().glDeleteBuffers(static_cast<GLsizei>(buffers.size()), buffers.data());
  api().glDeleteTextures(static_cast<GLsizei>(textures.size()), textures.data());
  for (const auto& [buffer, image] : frames) image.DeleteTexture();
  for (const auto& [buffer, image] : own_images) image.DeleteTexture();
  api().glDeleteSamplers(1, &sampler);
  api().glDeleteSync(fence);
}

}  // namespace kiln::gl
