#include "executor/gl/saved_state.h"

#include <algorithm>
#include <utility>

namespace kiln::gl {
namespace {

// Each target with the query for what is bound to it.
constexpr std::array<std::pair<GLenum, GLenum>, 5> kBufferTargets = {{
    {GL_SHADER_STORAGE_BUFFER, GL_SHADER_STORAGE_BUFFER_BINDING},
    {GL_COPY_READ_BUFFER, GL_COPY_READ_BUFFER_BINDING},
    {GL_COPY_WRITE_BUFFER, GL_COPY_WRITE_BUFFER_BINDING},
    {GL_PIXEL_PACK_BUFFER, GL_PIXEL_PACK_BUFFER_BINDING},
    {GL_PIXEL_UNPACK_BUFFER, GL_PIXEL_UNPACK_BUFFER_BINDING},
}};

GLint Get(GLenum property) {
  GLint value = 0;
  api().glGetIntegerv(property, &value);
  return value;
}

GLint Get(GLenum property, GLuint index) {
  GLint value = 0;
  api().glGetIntegeri_v(property, index, &value);
  return value;
}

// Any texture is made, filled and inspected on unit 0.
UsedPoints WithFirstUnit(UsedPoints used) {
  if (used.written_images > 0) used.read_images = std::max(used.read_images, 1U);
  return used;
}

}  // namespace

SavedState::SavedState(UsedPoints used)
    : used_(WithFirstUnit(used)), program_(Get(GL_CURRENT_PROGRAM)) {
  for (size_t i = 0; i < kBufferTargets.size(); ++i) buffers_.at(i) = Get(kBufferTargets[i].second);
  for (GLuint i = 0; i < used_.buffers; ++i) {
    blocks_[i].buffer = Get(GL_SHADER_STORAGE_BUFFER_BINDING, i);
    api().glGetInteger64i_v(GL_SHADER_STORAGE_BUFFER_START, i, &blocks_[i].start);
    api().glGetInteger64i_v(GL_SHADER_STORAGE_BUFFER_SIZE, i, &blocks_[i].size);
  }
  if (used_.read_images > 0) SaveTextures();
}

SavedState::~SavedState() {
  if (used_.read_images > 0) RestoreTextures();
  for (GLuint i = 0; i < used_.buffers; ++i) {
    const auto& [buffer, start, size] = blocks_[i];
    if (buffer == 0 || size == 0) {
      api().glBindBufferBase(GL_SHADER_STORAGE_BUFFER, i, buffer);
    } else {
      api().glBindBufferRange(GL_SHADER_STORAGE_BUFFER, i, buffer, start, size);
    }
  }
  // After the blocks, since binding one also sets the plain target.
  for (size_t i = 0; i < kBufferTargets.size(); ++i)
    api().glBindBuffer(kBufferTargets[i].first, buffers_[i]);
  api().glUseProgram(program_);
}

void SavedState::SaveTextures() {
  active_texture_ = Get(GL_ACTIVE_TEXTURE);
  read_framebuffer_ = Get(GL_READ_FRAMEBUFFER_BINDING);
  for (size_t i = 0; i < pixel_store_.size(); ++i)
    pixel_store_[i] = Get(kPixelStoreDefaults[i].first);
  for (GLuint i = 0; i < used_.read_images; ++i) {
    api().glActiveTexture(GL_TEXTURE0 + i);
    textures_[i] = {Get(GL_TEXTURE_BINDING_2D), Get(GL_SAMPLER_BINDING)};
    if (used_.has_external_textures) textures_[i].external = Get(GL_TEXTURE_BINDING_EXTERNAL_OES);
  }
  for (GLuint i = 0; i < used_.written_images; ++i) {
    images_[i] = {Get(GL_IMAGE_BINDING_NAME, i),    Get(GL_IMAGE_BINDING_LEVEL, i),
                  Get(GL_IMAGE_BINDING_LAYERED, i), Get(GL_IMAGE_BINDING_LAYER, i),
                  Get(GL_IMAGE_BINDING_ACCESS, i),  Get(GL_IMAGE_BINDING_FORMAT, i)};
  }
}

void SavedState::RestoreTextures() const {
  for (GLuint i = 0; i < used_.written_images; ++i) {
    const auto& [texture, level, is_layered, layer, access, format] = images_[i];
    // Some drivers start a unit with desktop OpenGL's format, which OpenGL ES refuses to bind.
    api().glBindImageTexture(i, texture, level, is_layered, layer, access,
                             format == GL_R8 ? GL_R32UI : format);
  }
  for (GLuint i = 0; i < used_.read_images; ++i) {
    api().glActiveTexture(GL_TEXTURE0 + i);
    api().glBindTexture(GL_TEXTURE_2D, textures_[i].texture);
    if (used_.has_external_textures)
      api().glBindTexture(GL_TEXTURE_EXTERNAL_OES, textures_[i].external);
    api().glBindSampler(i, textures_[i].sampler);
  }
  for (size_t i = 0; i < pixel_store_.size(); ++i)
    api().glPixelStorei(kPixelStoreDefaults[i].first, pixel_store_[i]);
  api().glBindFramebuffer(GL_READ_FRAMEBUFFER, read_framebuffer_);
  api().glActiveTexture(active_texture_);
}

}  // namespace kiln::gl
