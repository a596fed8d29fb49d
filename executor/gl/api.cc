#include "executor/gl/api.h"

#include <dlfcn.h>

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "plan_format/plan/load_errors.h"
#include "plan_format/support/status_macros.h"

namespace kiln::gl {
namespace {

absl::StatusOr<Api> OpenEgl() {
  KILN_ASSIGN_OR_RETURN(void* const library, OpenDriverLibrary({"libEGL.so.1", "libEGL.so"}));
  Api functions;
  absl::Status status;
#define KILN_BIND(name) status.Update(BindFunction(#name, dlsym(library, #name), functions.name));
  KILN_EGL_FUNCTIONS(KILN_BIND)
#undef KILN_BIND
  if (!status.ok()) return status;

#define KILN_BIND(name) \
  status.Update(BindFunction(#name, functions.eglGetProcAddress(#name), functions.name));
  KILN_GL_FUNCTIONS(KILN_BIND)
  if (!status.ok()) return status;
  // These may be missing.
  KILN_BIND(eglQueryDevicesEXT)
  KILN_BIND(eglGetPlatformDisplayEXT)
  KILN_BIND(eglCreateImageKHR)
  KILN_BIND(eglCreateSyncKHR)
  KILN_BIND(eglDestroyImageKHR)
  KILN_BIND(eglDestroySyncKHR)
  KILN_BIND(eglDupNativeFenceFDANDROID)
  KILN_BIND(eglGetNativeClientBufferANDROID)
  KILN_BIND(eglWaitSyncKHR)
  KILN_BIND(glColorMaskiOES)
  KILN_BIND(glDisableiOES)
  KILN_BIND(glEnableiOES)
  KILN_BIND(glEGLImageTargetTexture2DOES)
  KILN_BIND(glGetGraphicsResetStatusEXT)
  KILN_BIND(glGetQueryivEXT)
  KILN_BIND(glGetQueryObjectui64vEXT)
  KILN_BIND(glMaxShaderCompilerThreadsKHR)
  KILN_BIND(glQueryCounterEXT)
#undef KILN_BIND
  return functions;
}

}  // namespace

const absl::StatusOr<Api>& LoadApi() {
  // Never destroyed, because static objects may own a context.
  static const auto* const kApi = new absl::StatusOr<Api>(OpenEgl());
  return *kApi;
}

std::string CurrentString(GLenum name) {
  return std::string(
      absl::NullSafeStringView(reinterpret_cast<const char*>(api().glGetString(name))));
}

bool IsSoftwareRenderer(const std::string& name) {
  return std::ranges::any_of(std::array{"llvmpipe", "softpipe", "SwiftShader"},
                             [&](const char* known) { return absl::StrContains(name, known); });
}

bool HasExtension(const char* name) {
  const char* listed = absl::StartsWith(name, "EGL_")
                           ? api().eglQueryString(api().eglGetCurrentDisplay(), EGL_EXTENSIONS)
                           : reinterpret_cast<const char*>(api().glGetString(GL_EXTENSIONS));
  return absl::StrContains(absl::StrCat(" ", absl::NullSafeStringView(listed), " "),
                           absl::StrCat(" ", name, " "));
}

absl::Status RequireExtensions(const char* purpose, std::initializer_list<const char*> names) {
  for (const char* name : names) {
    if (HasExtension(name)) continue;
    return absl::UnimplementedError(
        absl::StrCat("the driver lacks ", name, ", which is needed for ", purpose));
  }
  return absl::OkStatus();
}

std::string EglFailure(const char* action) {
  return absl::StrCat("cannot ", action, " (EGL error 0x", absl::Hex(api().eglGetError()), ")");
}

absl::Status TakeErrors(const char* action) {
  const GLenum code = api().glGetError();
  if (code == GL_NO_ERROR) return absl::OkStatus();
  // A driver may keep a flag for each kind of error. A lost context may report them without end.
  constexpr int kKindsOfError = 8;
  for (int i = 0; i < kKindsOfError; ++i) api().glGetError();
  const std::string failure =
      absl::StrCat("cannot ", action, ": OpenGL ES error 0x", absl::Hex(code));
  if (code == GL_CONTEXT_LOST_KHR) return DeviceLostError(failure);
  if (code == GL_OUT_OF_MEMORY) return absl::ResourceExhaustedError(failure + " (out of memory)");
  return absl::InternalError(failure);
}

}  // namespace kiln::gl
