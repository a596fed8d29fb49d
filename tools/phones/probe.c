// Runs Kiln's executor on a driver that executes nothing, and prints what its compiler says.
//
//   probe gl|vk describe         writes the device's GpuInfo to standard output
//   probe gl|vk load PLAN        builds the plan's kernels
#define EGL_NO_X11
#include <EGL/egl.h>
#include <EGL/eglext.h>
#include <GLES3/gl32.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "kiln/executor.h"

static void fail(const char* message) {
  (void)fprintf(stderr, "probe: %s\n", message);
  exit(1);
}

static void check(kiln_error* error) {
  if (error != NULL) fail(kiln_error_message(error));
}

static void GL_APIENTRY print(GLenum source, GLenum type, GLuint id, GLenum severity,
                              GLsizei length, const GLchar* message, const void* context) {
  (void)source, (void)type, (void)id, (void)severity, (void)context;
  (void)fprintf(stderr, "%.*s\n", length, message);
}

// Mesa tells a compiler's figures only to a context that listens.
static void make_listening_context(void) {
  const EGLint attributes[] = {EGL_CONTEXT_MAJOR_VERSION,
                               3,
                               EGL_CONTEXT_MINOR_VERSION,
                               1,
                               EGL_CONTEXT_OPENGL_DEBUG,
                               EGL_TRUE,
                               EGL_NONE};
  EGLDisplay display =
      eglGetPlatformDisplay(EGL_PLATFORM_SURFACELESS_MESA, EGL_DEFAULT_DISPLAY, NULL);
  eglInitialize(display, NULL, NULL);
  EGLContext context = eglCreateContext(display, EGL_NO_CONFIG_KHR, EGL_NO_CONTEXT, attributes);
  if (!eglMakeCurrent(display, EGL_NO_SURFACE, EGL_NO_SURFACE, context) ||
      context == EGL_NO_CONTEXT)
    fail("there is no OpenGL ES 3.1 context");
  glEnable(GL_DEBUG_OUTPUT_SYNCHRONOUS);
  glDebugMessageControl(GL_DONT_CARE, GL_DONT_CARE, GL_DONT_CARE, 0, NULL, GL_TRUE);
  glDebugMessageCallback(print, NULL);
}

int main(int argc, char** argv) {
  if (argc < 3) return 2;
  const int is_gl = strcmp(argv[1], "gl") == 0;
  if (is_gl) make_listening_context();
  const kiln_device_options options = {.struct_size = sizeof(options),
                                       .backend = is_gl ? KILN_BACKEND_GL : KILN_BACKEND_VK,
                                       .borrow_gl_context = is_gl};
  kiln_device* device = NULL;
  check(kiln_device_open(&options, &device));
  if (argc == 3) {
    size_t size = 0;
    const void* info = kiln_device_gpu_info(device, &size);
    return fwrite(info, 1, size, stdout) == size ? 0 : 1;
  }
  kiln_plan* plan = NULL;
  kiln_model* model = NULL;
  check(kiln_plan_open(argv[3], &plan));
  // Its check finds that the kernels have computed nothing.
  kiln_error* error = kiln_model_load(device, plan, &model);
  if (error != NULL && kiln_error_code(error) != KILN_DATA_LOSS) check(error);
  return 0;
}
