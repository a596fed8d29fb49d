#pragma once

#include <memory>

#include "absl/status/statusor.h"
#include "executor/gl/api.h"
#include "executor/runtime/tensor_object.h"
#include "plan_format/plan/plan.h"

namespace kiln::gl {

// A frame as a GL_TEXTURE_EXTERNAL_OES. Every call but the destructor needs the context current,
// and may change the external texture of the active unit.
class ExternalImage {
 public:
  // Names an extension that the plan's external images need and the driver lacks.
  static absl::Status CheckSupport(const Plan& plan);

  // For a GlExternalTexture, a DmaBuf or a HardwareBuffer.
  static absl::StatusOr<ExternalImage> Of(const TensorObject& object);
  // The texels of a GL_TEXTURE_2D, which stands in for a camera when a plan is proved or timed.
  static absl::StatusOr<ExternalImage> OfTexture(GLuint texture, PictureSize size);

  PictureSize size() const { return size_; }

  // The app may have deleted its texture. Otherwise this leaves it bound.
  absl::Status CheckExists() const;
  // To the active unit, for the program in use, which has its kTexelSizeUniform at that location.
  void Bind(GLint texel_size_uniform) const;
  // Unless it is the app's.
  void DeleteTexture() const;

 private:
  static absl::StatusOr<ExternalImage> Import(const char* action, EGLContext context,
                                              EGLenum target, EGLClientBuffer buffer,
                                              const EGLint* attributes, PictureSize size);

  GLuint texture_ = 0;
  PictureSize size_;
  // An EGLImage, which holds the app's buffer. Null if the texture is the app's.
  std::shared_ptr<void> image_;
};

}  // namespace kiln::gl
