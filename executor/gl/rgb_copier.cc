#include "executor/gl/rgb_copier.h"

#include <array>

#include "absl/strings/match.h"
#include "executor/gl/programs.h"
#include "plan_format/support/status_macros.h"

namespace kiln::gl {
namespace {

// One triangle that covers the viewport.
constexpr char kVertexShader[] = R"(#version 310 es
void main() { gl_Position = vec4(gl_VertexID == 1 ? 3 : -1, gl_VertexID == 2 ? 3 : -1, 0, 1); }
)";

constexpr char kFragmentShader[] = R"(#version 310 es
#extension GL_OES_EGL_image_external_essl3 : require
precision highp float;
layout(binding = 0) uniform highp samplerExternalOES frame;
layout(location = 0) uniform vec2 texel_size;
out vec4 color;
void main() { color = texture(frame, gl_FragCoord.xy * texel_size); }
)";

// What may spoil a draw to a target without depth, stencil or samples, apart from blending.
constexpr std::array<GLenum, 4> kDrawingSwitches = {GL_CULL_FACE, GL_DITHER, GL_RASTERIZER_DISCARD,
                                                    GL_SCISSOR_TEST};

// While it lives, a draw goes unchanged to the corner of the texture. Then the app's state is back.
class DrawingTo {
 public:
  DrawingTo(GLuint texture, PictureSize corner) {
    const Api& gl = api();
    gl.glGetIntegerv(GL_DRAW_FRAMEBUFFER_BINDING, &apps_framebuffer_);
    gl.glGetIntegerv(GL_VERTEX_ARRAY_BINDING, &apps_vertices_);
    gl.glGetIntegerv(GL_VIEWPORT, viewport_.data());
    gl.glGetIntegerv(GL_COLOR_WRITEMASK, mask_.data());
    for (size_t i = 0; i < kDrawingSwitches.size(); ++i) {
      was_on_[i] = gl.glIsEnabled(kDrawingSwitches[i]) == GL_TRUE;
      gl.glDisable(kDrawingSwitches[i]);
    }
    gl.glDisableiOES(GL_BLEND, 0);
    gl.glColorMaskiOES(0, GL_TRUE, GL_TRUE, GL_TRUE, GL_TRUE);
    gl.glViewport(0, 0, static_cast<GLsizei>(corner.width), static_cast<GLsizei>(corner.height));
    gl.glGenVertexArrays(1, &vertices_);
    gl.glBindVertexArray(vertices_);
    gl.glGenFramebuffers(1, &framebuffer_);
    gl.glBindFramebuffer(GL_DRAW_FRAMEBUFFER, framebuffer_);
    gl.glFramebufferTexture2D(GL_DRAW_FRAMEBUFFER, GL_COLOR_ATTACHMENT0, GL_TEXTURE_2D, texture, 0);
  }
  DrawingTo(const DrawingTo&) = delete;
  DrawingTo& operator=(const DrawingTo&) = delete;

  ~DrawingTo() {
    const Api& gl = api();
    gl.glBindFramebuffer(GL_DRAW_FRAMEBUFFER, apps_framebuffer_);
    gl.glDeleteFramebuffers(1, &framebuffer_);
    gl.glBindVertexArray(apps_vertices_);
    gl.glDeleteVertexArrays(1, &vertices_);
    gl.glViewport(viewport_[0], viewport_[1], viewport_[2], viewport_[3]);
    gl.glColorMaskiOES(0, mask_[0], mask_[1], mask_[2], mask_[3]);
    if (was_blending_) gl.glEnableiOES(GL_BLEND, 0);
    for (size_t i = 0; i < kDrawingSwitches.size(); ++i) {
      if (was_on_[i]) gl.glEnable(kDrawingSwitches[i]);
    }
  }

 private:
  GLuint framebuffer_ = 0, vertices_ = 0;
  GLint apps_framebuffer_ = 0, apps_vertices_ = 0;
  // The mask and the blending are those of the first draw buffer.
  std::array<GLint, 4> viewport_{}, mask_{};
  const bool was_blending_ = api().glIsEnabled(GL_BLEND) == GL_TRUE;
  std::array<bool, kDrawingSwitches.size()> was_on_{};
};

}  // namespace

// No query gives an image's format. A GPU may fetch all of YUV's planes through one unit and still
// leave the colours to the shader, so every image is drawn there.
bool RgbCopier::IsNeeded() {
  if (driver_ == Driver::kNotAsked) {
    driver_ = !absl::StrContains(CurrentString(GL_VERSION), "Mesa") ? Driver::kOther
              : IsSoftwareRenderer(CurrentString(GL_RENDERER))      ? Driver::kMesaOnCpu
                                                                    : Driver::kMesaOnGpu;
  }
  if (driver_ != Driver::kMesaOnCpu) return driver_ == Driver::kMesaOnGpu;
  GLint units = 1;
  api().glGetTexParameteriv(GL_TEXTURE_EXTERNAL_OES, GL_REQUIRED_TEXTURE_IMAGE_UNITS_OES, &units);
  return units > 1;
}

absl::Status RgbCopier::Copy(const ExternalImage& image, GLuint texture, OwnedNames& owned) {
  if (program_ == 0) KILN_RETURN_IF_ERROR(Build(owned));
  const DrawingTo target(texture, image.size());
  api().glUseProgram(program_);
  api().glBindSampler(0, owned.sampler);
  image.Bind(/*texel_size_uniform=*/0);
  api().glDrawArrays(GL_TRIANGLES, 0, 3);
  return TakeErrors("convert the frame to RGB");
}

absl::Status RgbCopier::Build(OwnedNames& owned) {
  KILN_RETURN_IF_ERROR(
      RequireExtensions("frames in images on Mesa", {"GL_OES_draw_buffers_indexed"}));
  const GLuint program = owned.programs.emplace_back(api().glCreateProgram());
  StartCompiling(program, GL_VERTEX_SHADER, kVertexShader);
  StartCompiling(program, GL_FRAGMENT_SHADER, kFragmentShader);
  api().glLinkProgram(program);
  api().glUseProgram(program);
  KILN_RETURN_IF_ERROR(TakeErrors("build the shaders that convert a frame to RGB"));
  program_ = program;
  return absl::OkStatus();
}

}  // namespace kiln::gl
