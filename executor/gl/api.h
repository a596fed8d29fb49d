#pragma once

#define EGL_NO_X11
#include <EGL/egl.h>
#include <EGL/eglext.h>
#include <GLES3/gl31.h>
// This one needs the types of the one above.
#include <GLES2/gl2ext.h>

#include <array>
#include <initializer_list>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "executor/runtime/driver_library.h"

// The EGL and OpenGL ES functions that Kiln calls.
namespace kiln::gl {

#define KILN_EGL_FUNCTIONS(X) \
  X(eglChooseConfig)          \
  X(eglCreateContext)         \
  X(eglCreatePbufferSurface)  \
  X(eglDestroyContext)        \
  X(eglDestroySurface)        \
  X(eglGetCurrentContext)     \
  X(eglGetCurrentDisplay)     \
  X(eglGetDisplay)            \
  X(eglGetError)              \
  X(eglGetProcAddress)        \
  X(eglInitialize)            \
  X(eglMakeCurrent)           \
  X(eglQueryString)           \
  X(eglReleaseThread)

#define KILN_GL_FUNCTIONS(X)    \
  X(glActiveTexture)            \
  X(glAttachShader)             \
  X(glBindBuffer)               \
  X(glBindBufferBase)           \
  X(glBindBufferRange)          \
  X(glBindFramebuffer)          \
  X(glBindImageTexture)         \
  X(glBindSampler)              \
  X(glBindTexture)              \
  X(glBindVertexArray)          \
  X(glBufferData)               \
  X(glBufferSubData)            \
  X(glClientWaitSync)           \
  X(glCompileShader)            \
  X(glCopyBufferSubData)        \
  X(glCreateProgram)            \
  X(glCreateShader)             \
  X(glDeleteBuffers)            \
  X(glDeleteFramebuffers)       \
  X(glDeleteProgram)            \
  X(glDeleteQueries)            \
  X(glDeleteSamplers)           \
  X(glDeleteShader)             \
  X(glDeleteSync)               \
  X(glDeleteTextures)           \
  X(glDeleteVertexArrays)       \
  X(glDisable)                  \
  X(glDispatchCompute)          \
  X(glDrawArrays)               \
  X(glEnable)                   \
  X(glFenceSync)                \
  X(glFinish)                   \
  X(glFlush)                    \
  X(glFramebufferTexture2D)     \
  X(glGenBuffers)               \
  X(glGenFramebuffers)          \
  X(glGenQueries)               \
  X(glGenSamplers)              \
  X(glGenTextures)              \
  X(glGenVertexArrays)          \
  X(glGetActiveUniformsiv)      \
  X(glGetBufferParameteri64v)   \
  X(glGetError)                 \
  X(glGetInteger64i_v)          \
  X(glGetInteger64v)            \
  X(glGetIntegeri_v)            \
  X(glGetIntegerv)              \
  X(glGetProgramBinary)         \
  X(glGetProgramInfoLog)        \
  X(glGetProgramiv)             \
  X(glGetShaderInfoLog)         \
  X(glGetShaderPrecisionFormat) \
  X(glGetShaderiv)              \
  X(glGetString)                \
  X(glGetTexLevelParameteriv)   \
  X(glGetTexParameteriv)        \
  X(glGetUniformLocation)       \
  X(glIsBuffer)                 \
  X(glIsEnabled)                \
  X(glIsTexture)                \
  X(glLinkProgram)              \
  X(glMapBufferRange)           \
  X(glMemoryBarrier)            \
  X(glPixelStorei)              \
  X(glProgramBinary)            \
  X(glProgramParameteri)        \
  X(glProgramUniform1iv)        \
  X(glReadPixels)               \
  X(glSamplerParameteri)        \
  X(glShaderSource)             \
  X(glTexStorage2D)             \
  X(glTexSubImage2D)            \
  X(glUniform2f)                \
  X(glUnmapBuffer)              \
  X(glUseProgram)               \
  X(glViewport)

struct Api {
  KILN_EGL_FUNCTIONS(KILN_FUNCTION_POINTER)
  KILN_GL_FUNCTIONS(KILN_FUNCTION_POINTER)
  // Null where EGL cannot enumerate devices.
  PFNEGLQUERYDEVICESEXTPROC eglQueryDevicesEXT = nullptr;
  PFNEGLGETPLATFORMDISPLAYEXTPROC eglGetPlatformDisplayEXT = nullptr;
  // Usable only if HasExtension says so.
  PFNEGLCREATEIMAGEKHRPROC eglCreateImageKHR = nullptr;
  PFNEGLCREATESYNCKHRPROC eglCreateSyncKHR = nullptr;
  PFNEGLDESTROYIMAGEKHRPROC eglDestroyImageKHR = nullptr;
  PFNEGLDESTROYSYNCKHRPROC eglDestroySyncKHR = nullptr;
  PFNEGLDUPNATIVEFENCEFDANDROIDPROC eglDupNativeFenceFDANDROID = nullptr;
  PFNEGLGETNATIVECLIENTBUFFERANDROIDPROC eglGetNativeClientBufferANDROID = nullptr;
  PFNEGLWAITSYNCKHRPROC eglWaitSyncKHR = nullptr;
  PFNGLCOLORMASKIOESPROC glColorMaskiOES = nullptr;
  PFNGLDISABLEIOESPROC glDisableiOES = nullptr;
  PFNGLENABLEIOESPROC glEnableiOES = nullptr;
  PFNGLEGLIMAGETARGETTEXTURE2DOESPROC glEGLImageTargetTexture2DOES = nullptr;
  PFNGLGETGRAPHICSRESETSTATUSEXTPROC glGetGraphicsResetStatusEXT = nullptr;
  PFNGLGETQUERYIVEXTPROC glGetQueryivEXT = nullptr;
  PFNGLGETQUERYOBJECTUI64VEXTPROC glGetQueryObjectui64vEXT = nullptr;
  PFNGLMAXSHADERCOMPILERTHREADSKHRPROC glMaxShaderCompilerThreadsKHR = nullptr;
  PFNGLQUERYCOUNTEREXTPROC glQueryCounterEXT = nullptr;
};

// Opens EGL on the first call.
const absl::StatusOr<Api>& LoadApi();
// LoadApi must have succeeded.
inline const Api& api() { return *LoadApi(); }

// What glPixelStorei can set that bears on a 2D texture, with the values of a new context.
inline constexpr std::array<std::pair<GLenum, GLint>, 8> kPixelStoreDefaults = {{
    {GL_PACK_ALIGNMENT, 4},
    {GL_PACK_ROW_LENGTH, 0},
    {GL_PACK_SKIP_PIXELS, 0},
    {GL_PACK_SKIP_ROWS, 0},
    {GL_UNPACK_ALIGNMENT, 4},
    {GL_UNPACK_ROW_LENGTH, 0},
    {GL_UNPACK_SKIP_PIXELS, 0},
    {GL_UNPACK_SKIP_ROWS, 0},
}};

// Empty if the current context has no such string.
std::string CurrentString(GLenum name);

// From GL_RENDERER. OpenGL ES has no notion of a device's type.
bool IsSoftwareRenderer(const std::string& name);

// Whether the current context has the extension, or for one of EGL's its display.
bool HasExtension(const char* name);
// Unimplemented, naming the first that is lacking and what it is needed for.
absl::Status RequireExtensions(const char* purpose, std::initializer_list<const char*> names);

// Says that `action` failed, with this thread's EGL error.
std::string EglFailure(const char* action);

// Takes the errors that the current context has recorded. If there was one, the result says that
// `action` failed, and why. Lack of memory is ResourceExhausted, and a lost context IsDeviceLost.
absl::Status TakeErrors(const char* action);

}  // namespace kiln::gl
