#include "tests/library/app.h"

#include <gtest/gtest.h>

#include <array>
#include <cstring>
#include <vector>

#include "executor/cl/api.h"
#include "executor/gl/api.h"
#include "plan_format/support/status_macros.h"
#include "tests/library/vulkan_app.h"

namespace kiln {
namespace {

int HeightOf(const Tensor& contents, int width) {
  return static_cast<int>(ElementCount(contents.shape) / 4 / width);
}

template <typename T>
T ByChannel(const Tensor& contents, T floats, T halves, T bytes) {
  if (contents.type == DataType::kFloat32) return floats;
  return contents.type == DataType::kFloat16 ? halves : bytes;
}

class ClApp : public App {
 public:
  explicit ClApp(std::unique_ptr<Device> maker) : maker_(std::move(maker)) {}

  DeviceOptions Lend() const override { return {.cl_queue = queue()}; }

  TensorObject MakeBuffer(const Tensor& contents) override {
    return ClBuffer{
        Keep(cl::Create("make a buffer", cl::api().clCreateBuffer, context(), CL_MEM_COPY_HOST_PTR,
                        contents.bytes.size(), BytesOf(contents)))};
  }

  TensorObject MakeTexture(const Tensor& contents, int width) override {
    const cl_image_format format = {
        CL_RGBA, ByChannel<cl_channel_type>(contents, CL_FLOAT, CL_HALF_FLOAT, CL_UNORM_INT8)};
    const cl_image_desc shape = {CL_MEM_OBJECT_IMAGE2D, size_t(width),
                                 size_t(HeightOf(contents, width))};
    return ClImage{Keep(cl::Create("make an image", cl::api().clCreateImage, context(),
                                   CL_MEM_COPY_HOST_PTR, &format, &shape, BytesOf(contents)))};
  }

  void Read(const TensorObject& object, int width, Tensor& contents) override {
    if (const auto* buffer = std::get_if<ClBuffer>(&object)) {
      ASSERT_EQ(cl::api().clEnqueueReadBuffer(queue(), cl_mem(buffer->memory), CL_TRUE, 0,
                                              contents.bytes.size(), BytesOf(contents), 0, nullptr,
                                              nullptr),
                CL_SUCCESS);
      return;
    }
    const std::array<size_t, 3> origin = {};
    const std::array<size_t, 3> size = {size_t(width), size_t(HeightOf(contents, width)), 1};
    ASSERT_EQ(cl::api().clEnqueueReadImage(queue(), cl_mem(std::get<ClImage>(object).memory),
                                           CL_TRUE, origin.data(), size.data(), 0, 0,
                                           BytesOf(contents), 0, nullptr, nullptr),
              CL_SUCCESS);
  }

 private:
  static void* BytesOf(const Tensor& tensor) { return const_cast<uint8_t*>(tensor.bytes.data()); }
  cl_context context() const { return cl_context(maker_->cl_handles().context); }
  cl_command_queue queue() const { return cl_command_queue(maker_->cl_handles().queue); }
  cl_mem Keep(absl::StatusOr<cl::Owned<cl_mem>> object) {
    return objects_.emplace_back(std::move(object).value()).get();
  }

  // Only for its context and queue.
  std::unique_ptr<Device> maker_;
  std::vector<cl::Owned<cl_mem>> objects_;
};

class GlApp : public App {
 public:
  GlApp(EGLDisplay display, EGLContext context) : display_(display), context_(context) {}
  ~GlApp() override {
    gl_.eglMakeCurrent(display_, EGL_NO_SURFACE, EGL_NO_SURFACE, EGL_NO_CONTEXT);
    gl_.eglDestroyContext(display_, context_);
  }

  DeviceOptions Lend() const override { return {.borrows_gl_context = true}; }

  TensorObject MakeBuffer(const Tensor& contents) override {
    std::vector<uint8_t> words = contents.bytes;
    words.resize(InWholeWords(words.size()));
    GLuint name = 0;
    gl_.glGenBuffers(1, &name);
    gl_.glBindBuffer(GL_ARRAY_BUFFER, name);
    gl_.glBufferData(GL_ARRAY_BUFFER, std::ssize(words), words.data(), GL_DYNAMIC_COPY);
    return GlBuffer{name};
  }

  TensorObject MakeTexture(const Tensor& contents, int width) override {
    const int height = HeightOf(contents, width);
    GLuint name = 0;
    gl_.glGenTextures(1, &name);
    gl_.glBindTexture(GL_TEXTURE_2D, name);
    gl_.glTexStorage2D(GL_TEXTURE_2D, 1, ByChannel(contents, GL_RGBA32F, GL_RGBA16F, GL_RGBA8),
                       width, height);
    gl_.glTexSubImage2D(GL_TEXTURE_2D, 0, 0, 0, width, height, GL_RGBA,
                        ByChannel(contents, GL_FLOAT, GL_HALF_FLOAT, GL_UNSIGNED_BYTE),
                        contents.bytes.data());
    return GlTexture{name};
  }

  void Read(const TensorObject& object, int width, Tensor& contents) override {
    if (const auto* buffer = std::get_if<GlBuffer>(&object)) {
      gl_.glBindBuffer(GL_ARRAY_BUFFER, buffer->name);
      std::memcpy(
          contents.bytes.data(),
          gl_.glMapBufferRange(GL_ARRAY_BUFFER, 0, std::ssize(contents.bytes), GL_MAP_READ_BIT),
          contents.bytes.size());
      gl_.glUnmapBuffer(GL_ARRAY_BUFFER);
    } else {
      GLuint framebuffer = 0;
      gl_.glGenFramebuffers(1, &framebuffer);
      gl_.glBindFramebuffer(GL_READ_FRAMEBUFFER, framebuffer);
      gl_.glFramebufferTexture2D(GL_READ_FRAMEBUFFER, GL_COLOR_ATTACHMENT0, GL_TEXTURE_2D,
                                 std::get<GlTexture>(object).name, 0);
      Tensor pixels = Tensor::Zeros(IsFloat(contents.type) ? DataType::kFloat32 : contents.type,
                                    contents.shape);
      gl_.glReadPixels(0, 0, width, HeightOf(contents, width), GL_RGBA,
                       IsFloat(contents.type) ? GL_FLOAT : GL_UNSIGNED_BYTE, pixels.bytes.data());
      contents = Convert(pixels, contents.type).value();
    }
    ASSERT_EQ(gl_.glGetError(), GL_NO_ERROR);
  }

 private:
  const gl::Api& gl_ = gl::api();
  EGLDisplay display_;
  EGLContext context_;
};

absl::StatusOr<std::unique_ptr<App>> StartGlApp() {
  KILN_RETURN_IF_ERROR(gl::LoadApi().status());
  const gl::Api& egl = gl::api();
  std::array<EGLDeviceEXT, 16> devices = {};
  EGLint count = 0;
  egl.eglQueryDevicesEXT(devices.size(), devices.data(), &count);
  for (EGLDeviceEXT device : std::span(devices).first(count)) {
    EGLDisplay display = egl.eglGetPlatformDisplayEXT(EGL_PLATFORM_DEVICE_EXT, device, nullptr);
    if (egl.eglInitialize(display, nullptr, nullptr) == EGL_FALSE) continue;
    constexpr std::array<EGLint, 5> kVersion = {EGL_CONTEXT_MAJOR_VERSION, 3,
                                                EGL_CONTEXT_MINOR_VERSION, 1, EGL_NONE};
    EGLContext context =
        egl.eglCreateContext(display, EGL_NO_CONFIG_KHR, EGL_NO_CONTEXT, kVersion.data());
    if (context != EGL_NO_CONTEXT &&
        egl.eglMakeCurrent(display, EGL_NO_SURFACE, EGL_NO_SURFACE, context) == EGL_TRUE) {
      return std::make_unique<GlApp>(display, context);
    }
  }
  return absl::NotFoundError("no EGL device gives a context");
}

}  // namespace

absl::StatusOr<std::unique_ptr<App>> App::Start(Backend backend) {
  if (backend == Backend::kOpenGl) return StartGlApp();
  KILN_ASSIGN_OR_RETURN(std::unique_ptr<Device> maker, Device::Open({.backend = backend}));
  if (backend == Backend::kVulkan) return std::make_unique<VulkanApp>(std::move(maker));
  return std::make_unique<ClApp>(std::move(maker));
}

}  // namespace kiln
