#include "executor/gl/external_image.h"

#include <fcntl.h>

#include <array>
#include <vector>

#include "absl/strings/str_cat.h"
#include "plan_format/support/status_macros.h"

namespace kiln::gl {
namespace {

// Without it, making an image may discard the pixels.
constexpr std::array<EGLint, 3> kPreserved = {EGL_IMAGE_PRESERVED_KHR, EGL_TRUE, EGL_NONE};

struct PlaneKeys {
  EGLint descriptor, offset, row_bytes, low_modifier, high_modifier;
};
#define KILN_PLANE_KEYS(n)                                                        \
  PlaneKeys {                                                                     \
    EGL_DMA_BUF_PLANE##n##_FD_EXT, EGL_DMA_BUF_PLANE##n##_OFFSET_EXT,             \
        EGL_DMA_BUF_PLANE##n##_PITCH_EXT, EGL_DMA_BUF_PLANE##n##_MODIFIER_LO_EXT, \
        EGL_DMA_BUF_PLANE##n##_MODIFIER_HI_EXT                                    \
  }
constexpr std::array kPlaneKeys = {KILN_PLANE_KEYS(0), KILN_PLANE_KEYS(1), KILN_PLANE_KEYS(2),
                                   KILN_PLANE_KEYS(3)};
#undef KILN_PLANE_KEYS

absl::StatusOr<std::vector<EGLint>> AttributesOf(const DmaBuf& buffer) {
  if (buffer.modifier || buffer.plane_count == kPlaneKeys.size()) {
    KILN_RETURN_IF_ERROR(RequireExtensions("a dma-buf with a modifier or four planes",
                                           {"EGL_EXT_image_dma_buf_import_modifiers"}));
  }
  std::vector<EGLint> attributes;
  const auto add = [&](EGLint key, uint64_t value) {
    attributes.insert(attributes.end(), {key, static_cast<EGLint>(value)});
  };
  add(EGL_WIDTH, buffer.size.width);
  add(EGL_HEIGHT, buffer.size.height);
  add(EGL_LINUX_DRM_FOURCC_EXT, buffer.fourcc);
  // A format that is not YUV ignores these two.
  add(EGL_YUV_COLOR_SPACE_HINT_EXT,
      IsBt709(buffer.colors) ? EGL_ITU_REC709_EXT : EGL_ITU_REC601_EXT);
  add(EGL_SAMPLE_RANGE_HINT_EXT,
      IsLimited(buffer.colors) ? EGL_YUV_NARROW_RANGE_EXT : EGL_YUV_FULL_RANGE_EXT);
  for (size_t i = 0; i < buffer.plane_count; ++i) {
    const DmaBuf::Plane& plane = buffer.planes[i];
    if (fcntl(plane.descriptor, F_GETFD) < 0) {
      return absl::InvalidArgumentError(
          absl::StrCat("plane ", i, " of the dma-buf has no open file descriptor"));
    }
    const PlaneKeys& keys = kPlaneKeys[i];
    add(keys.descriptor, plane.descriptor);
    add(keys.offset, plane.offset);
    add(keys.row_bytes, plane.row_bytes);
    if (!buffer.modifier) continue;
    add(keys.low_modifier, *buffer.modifier);
    add(keys.high_modifier, *buffer.modifier >> 32);
  }
  attributes.push_back(EGL_NONE);
  return attributes;
}

}  // namespace

absl::Status ExternalImage::CheckSupport(const Plan& plan) {
  if (!HasExternalTextures(plan)) return absl::OkStatus();
  absl::Status status = RequireExtensions("external textures", {"GL_OES_EGL_image_external_essl3"});
  for (const IoDefinition& input : plan.inputs) {
    if (input.object == ObjectType::kDmaBuf) {
      status.Update(RequireExtensions("a dma-buf", {"EGL_EXT_image_dma_buf_import"}));
    } else if (input.object == ObjectType::kHardwareBuffer) {
      status.Update(RequireExtensions("an AHardwareBuffer", {"EGL_ANDROID_get_native_client_buffer",
                                                             "EGL_ANDROID_image_native_buffer"}));
    }
  }
  return status;
}

absl::StatusOr<ExternalImage> ExternalImage::Of(const TensorObject& object) {
  if (const auto* buffer = std::get_if<DmaBuf>(&object)) {
    KILN_ASSIGN_OR_RETURN(const std::vector<EGLint> attributes, AttributesOf(*buffer));
    return Import("import a dma-buf of that format and layout", EGL_NO_CONTEXT,
                  EGL_LINUX_DMA_BUF_EXT, nullptr, attributes.data(), buffer->size);
  }
  if (const auto* buffer = std::get_if<HardwareBuffer>(&object)) {
    return Import(
        "import the AHardwareBuffer, which needs the usage GPU_SAMPLED_IMAGE", EGL_NO_CONTEXT,
        EGL_NATIVE_BUFFER_ANDROID,
        api().eglGetNativeClientBufferANDROID(static_cast<const AHardwareBuffer*>(buffer->buffer)),
        kPreserved.data(), buffer->size);
  }
  const auto& texture = std::get<GlExternalTexture>(object);
  ExternalImage borrowed;
  borrowed.texture_ = texture.name;
  borrowed.size_ = texture.size;
  KILN_RETURN_IF_ERROR(borrowed.CheckExists());
  return borrowed;
}

absl::StatusOr<ExternalImage> ExternalImage::OfTexture(GLuint texture, PictureSize size) {
  KILN_RETURN_IF_ERROR(
      RequireExtensions("proving a plan with external textures", {"EGL_KHR_gl_texture_2D_image"}));
  // NOLINTNEXTLINE(performance-no-int-to-ptr): that is how EGL takes a name.
  auto* const name = reinterpret_cast<EGLClientBuffer>(uintptr_t{texture});
  return Import("make an image of a texture", api().eglGetCurrentContext(), EGL_GL_TEXTURE_2D_KHR,
                name, kPreserved.data(), size);
}

absl::StatusOr<ExternalImage> ExternalImage::Import(const char* action, EGLContext context,
                                                    EGLenum target, EGLClientBuffer buffer,
                                                    const EGLint* attributes, PictureSize size) {
  EGLDisplay display = api().eglGetCurrentDisplay();
  EGLImageKHR image = api().eglCreateImageKHR(display, context, target, buffer, attributes);
  if (image == EGL_NO_IMAGE_KHR) return absl::InvalidArgumentError(EglFailure(action));
  ExternalImage made;
  made.size_ = size;
  made.image_.reset(image, [display](void* own) { api().eglDestroyImageKHR(display, own); });
  api().glGenTextures(1, &made.texture_);
  api().glBindTexture(GL_TEXTURE_EXTERNAL_OES, made.texture_);
  api().glEGLImageTargetTexture2DOES(GL_TEXTURE_EXTERNAL_OES, image);
  const absl::Status status = TakeErrors(action);
  if (status.ok()) return made;
  made.DeleteTexture();
  return absl::IsInternal(status) ? absl::InvalidArgumentError(status.message()) : status;
}

absl::Status ExternalImage::CheckExists() const {
  if (api().glIsTexture(texture_) == GL_TRUE) {
    api().glBindTexture(GL_TEXTURE_EXTERNAL_OES, texture_);
    if (api().glGetError() == GL_NO_ERROR) return absl::OkStatus();
  }
  return absl::InvalidArgumentError(
      absl::StrCat("the context has no GL_TEXTURE_EXTERNAL_OES ", texture_));
}

void ExternalImage::Bind(GLint texel_size_uniform) const {
  api().glBindTexture(GL_TEXTURE_EXTERNAL_OES, texture_);
  api().glUniform2f(texel_size_uniform, 1 / static_cast<float>(size_.width),
                    1 / static_cast<float>(size_.height));
}

void ExternalImage::DeleteTexture() const {
  if (image_ != nullptr) api().glDeleteTextures(1, &texture_);
}

}  // namespace kiln::gl
