#pragma once

#include <array>

#include "executor/gl/context_access.h"

namespace kiln::gl {

// All the state of the current context that Kiln changes. The destructor puts it back.
class SavedState {
 public:
  explicit SavedState(UsedPoints used);
  SavedState(const SavedState&) = delete;
  SavedState& operator=(const SavedState&) = delete;
  ~SavedState();

 private:
  struct StorageBlock {
    GLint buffer = 0;
    GLint64 start = 0, size = 0;
  };
  struct TextureUnit {
    GLint texture = 0, sampler = 0, external = 0;
  };
  struct ImageUnit {
    GLint texture = 0, level = 0, is_layered = 0, layer = 0, access = 0, format = 0;
  };

  void SaveTextures();
  void RestoreTextures() const;

  const UsedPoints used_;
  GLint program_ = 0;
  std::array<GLint, 5> buffers_{};
  std::array<StorageBlock, kMostBindingPoints> blocks_;
  // The rest only if textures are used.
  GLint active_texture_ = 0;
  GLint read_framebuffer_ = 0;
  std::array<GLint, kPixelStoreDefaults.size()> pixel_store_{};
  std::array<TextureUnit, kMostBindingPoints> textures_;
  std::array<ImageUnit, kMostBindingPoints> images_;
};

}  // namespace kiln::gl
