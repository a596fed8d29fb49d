#pragma once

#define EGL_NO_X11
#include <EGL/egl.h>
#include <EGL/eglext.h>
#include <GLES3/gl31.h>
// This one needs the types of the one above.
#include <GLES2/gl2ext.h>

#include "absl/status/statusor.h"
#include "executor/driver_library.h"

// The EGL and OpenGL ES functions that Kiln calls.
namespace kiln::gl {

#define KILN_EGL_FUNCTIONS(X) \
  X(eglChooseConfig)          \
  X(eglCreateContext)         \
  X(eglDestroyContext)        \
  X(eglGetDisplay)            \
  X(eglGetError)              \
  X(eglGetProcAddress)        \
  X(eglInitialize)            \
  X(eglMakeCurrent)           \
  X(eglQueryString)           \
  X(eglReleaseThread)

#define KILN_GL_FUNCTIONS(X) \
  X(glAttachShader)          \
  X(glBindBuffer)            \
  X(glBindBufferBase)        \
  X(glBufferData)            \
  X(glBufferSubData)         \
  X(glCompileShader)         \
  X(glCopyBufferSubData)     \
  X(glCreateProgram)         \
  X(glCreateShader)          \
  X(glDeleteBuffers)         \
  X(glDeleteProgram)         \
  X(glDeleteQueries)         \
  X(glDeleteShader)          \
  X(glDispatchCompute)       \
  X(glFinish)                \
  X(glFlush)                 \
  X(glGenBuffers)            \
  X(glGenQueries)            \
  X(glGetError)              \
  X(glGetInteger64v)         \
  X(glGetIntegeri_v)         \
  X(glGetProgramBinary)      \
  X(glGetProgramInfoLog)     \
  X(glGetProgramiv)          \
  X(glGetShaderInfoLog)      \
  X(glGetString)             \
  X(glLinkProgram)           \
  X(glMapBufferRange)        \
  X(glMemoryBarrier)         \
  X(glProgramBinary)         \
  X(glProgramParameteri)     \
  X(glProgramUniform1iv)     \
  X(glShaderSource)          \
  X(glUnmapBuffer)           \
  X(glUseProgram)

struct Api {
  KILN_EGL_FUNCTIONS(KILN_FUNCTION_POINTER)
  KILN_GL_FUNCTIONS(KILN_FUNCTION_POINTER)
  // Null where EGL cannot enumerate devices.
  PFNEGLQUERYDEVICESEXTPROC eglQueryDevicesEXT = nullptr;
  PFNEGLGETPLATFORMDISPLAYEXTPROC eglGetPlatformDisplayEXT = nullptr;
  // Usable only if HasExtension says so.
  PFNGLGETQUERYIVEXTPROC glGetQueryivEXT = nullptr;
  PFNGLGETQUERYOBJECTUI64VEXTPROC glGetQueryObjectui64vEXT = nullptr;
  PFNGLMAXSHADERCOMPILERTHREADSKHRPROC glMaxShaderCompilerThreadsKHR = nullptr;
  PFNGLQUERYCOUNTEREXTPROC glQueryCounterEXT = nullptr;
};

// Opens EGL on the first call.
const absl::StatusOr<Api>& LoadApi();
// LoadApi must have succeeded.
inline const Api& api() { return *LoadApi(); }

// Whether the current context has the extension.
bool HasExtension(const char* name);

// Takes the errors that the current context has recorded. If there was one, the result says that
// `action` failed, and why. Lack of memory is ResourceExhausted.
absl::Status TakeErrors(const char* action);

}  // namespace kiln::gl
