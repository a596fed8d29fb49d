#pragma once

#include "absl/status/status.h"
#include "executor/gl/context_access.h"
#include "executor/gl/external_image.h"

namespace kiln::gl {

// Mesa converts an external texture's YUV only in fragment shaders, and a kernel would get its raw
// samples. So there a frame is first drawn into an RGBA texture. Needs the context current.
class RgbCopier {
 public:
  // For the external texture that is bound to the active unit.
  bool IsNeeded();

  // Draws the image into the corner of a GL_TEXTURE_2D. It changes the program in use, and the
  // external texture and sampler of unit 0, which must be active. Its program is added to `owned`,
  // whose sampler it takes.
  absl::Status Copy(const ExternalImage& image, GLuint texture, OwnedNames& owned);

 private:
  enum class Driver : uint8_t { kNotAsked, kMesaOnGpu, kMesaOnCpu, kOther };

  absl::Status Build(OwnedNames& owned);

  Driver driver_ = Driver::kNotAsked;
  GLuint program_ = 0;
};

}  // namespace kiln::gl
