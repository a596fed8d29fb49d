// A camera texture goes in and a mask texture comes out, in the app's own OpenGL ES context. Frames
// of RGBA bytes on standard input stand in for the camera, and standard output for the display.
//
//   kiln compile selfie_segmentation.tflite --backend gl -o mask.kplan
//       --input-format gl-texture,uint8,hwdc4,scale=0.003921569
//       --output-format gl-texture,uint8,hwdc4,scale=255
#include <EGL/egl.h>
#include <EGL/eglext.h>
#include <GLES3/gl31.h>

#include <iostream>
#include <kiln/executor.hpp>
#include <vector>

namespace {

// An app with a window has a context already.
void MakeContextCurrent() {
  const auto list =
      reinterpret_cast<PFNEGLQUERYDEVICESEXTPROC>(eglGetProcAddress("eglQueryDevicesEXT"));
  EGLDeviceEXT device = nullptr;
  EGLint count = 0;
  if (list != nullptr) list(1, &device, &count);
  EGLDisplay display = eglGetPlatformDisplay(EGL_PLATFORM_DEVICE_EXT, device, nullptr);
  eglInitialize(display, nullptr, nullptr);
  const EGLint version[] = {EGL_CONTEXT_MAJOR_VERSION, 3, EGL_CONTEXT_MINOR_VERSION, 1, EGL_NONE};
  eglMakeCurrent(display, EGL_NO_SURFACE, EGL_NO_SURFACE,
                 eglCreateContext(display, EGL_NO_CONFIG_KHR, EGL_NO_CONTEXT, version));
}

GLuint MakeTexture(const kiln_tensor& tensor) {
  GLuint texture = 0;
  glGenTextures(1, &texture);
  glBindTexture(GL_TEXTURE_2D, texture);
  glTexStorage2D(GL_TEXTURE_2D, 1, GL_RGBA8, tensor.width, tensor.height);
  return texture;
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 2) throw std::runtime_error("usage: texture_pipeline PLAN <FRAMES >MASKS");
  MakeContextCurrent();
  // The plan takes OpenGL objects, so the model borrows the current context.
  kiln::sdk::Model model{kiln::sdk::Plan(argv[1])};
  const kiln_tensor in = model.inputs().at(0);
  const kiln_tensor out = model.outputs().at(0);
  const GLuint mask = MakeTexture(out);
  const GLuint camera = MakeTexture(in);
  model.BindInput(0, kiln::sdk::GlTexture(camera));
  model.BindOutput(0, kiln::sdk::GlTexture(mask));

  GLuint framebuffer = 0;
  glGenFramebuffers(1, &framebuffer);
  glBindFramebuffer(GL_FRAMEBUFFER, framebuffer);
  glFramebufferTexture2D(GL_FRAMEBUFFER, GL_COLOR_ATTACHMENT0, GL_TEXTURE_2D, mask, 0);

  std::vector<char> frame(in.bytes);
  std::vector<char> shown(out.bytes);
  while (std::cin.read(frame.data(), frame.size())) {
    // Kiln leaves the app's bindings alone, so this is still the camera's texture.
    glTexSubImage2D(GL_TEXTURE_2D, 0, 0, 0, in.width, in.height, GL_RGBA, GL_UNSIGNED_BYTE,
                    frame.data());
    // Nothing waits: what the app draws next follows the run on the GPU.
    model.Start();
    glReadPixels(0, 0, out.width, out.height, GL_RGBA, GL_UNSIGNED_BYTE, shown.data());
    std::cout.write(shown.data(), shown.size());
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
