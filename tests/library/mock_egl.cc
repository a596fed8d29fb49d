#include "tests/library/mock_egl.h"

#define EGL_NO_X11
#include <EGL/egl.h>
#include <EGL/eglext.h>
#include <GLES3/gl31.h>
// This one needs the types of the one above.
#include <GLES2/gl2ext.h>
#include <dlfcn.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <set>
#include <string_view>
#include <utility>
#include <vector>

namespace {

// The system's library is opened by its other name, since this one has taken the first.
void* RealFunction(const char* name) {
  static void* const kLibrary = dlopen("libEGL.so", RTLD_NOW | RTLD_LOCAL);
  // Its eglGetProcAddress may give this library's functions for those that both export.
  if (void* exported = dlsym(kLibrary, name)) return exported;
  static auto* const kFind =
      reinterpret_cast<PFNEGLGETPROCADDRESSPROC>(dlsym(kLibrary, "eglGetProcAddress"));
  return reinterpret_cast<void*>(kFind(name));
}
#define REAL_AS(Type, name) reinterpret_cast<Type>(RealFunction(#name))
#define REAL(name) REAL_AS(decltype(&::name), name)

thread_local EGLint mock_error = EGL_SUCCESS;

std::nullptr_t Fail(EGLint error) {
  mock_error = error;
  return nullptr;
}

std::map<EGLint, EGLint> ReadAttributes(const EGLint* list) {
  std::map<EGLint, EGLint> read;
  for (; list != nullptr && *list != EGL_NONE; list += 2) read[list[0]] = list[1];
  return read;
}

EGLImageKHR ImageOfPixels(EGLDisplay display, const AHardwareBuffer& pixels) {
  GLint before = 0;
  GLuint texture = 0;
  REAL(glGetIntegerv)(GL_TEXTURE_BINDING_2D, &before);
  REAL(glGenTextures)(1, &texture);
  REAL(glBindTexture)(GL_TEXTURE_2D, texture);
  REAL(glTexStorage2D)(GL_TEXTURE_2D, 1, GL_RGBA8, pixels.width, pixels.height);
  REAL(glTexSubImage2D)
  (GL_TEXTURE_2D, 0, 0, 0, pixels.width, pixels.height, GL_RGBA, GL_UNSIGNED_BYTE, pixels.rgba);
  EGLImageKHR image = REAL_AS(PFNEGLCREATEIMAGEKHRPROC, eglCreateImageKHR)(
      display, eglGetCurrentContext(), EGL_GL_TEXTURE_2D_KHR,
      std::bit_cast<void*>(uintptr_t{texture}), nullptr);
  REAL(glBindTexture)(GL_TEXTURE_2D, before);
  REAL(glDeleteTextures)(1, &texture);
  return image;
}

EGLImageKHR ImageOfDmaBuf(EGLDisplay display, const EGLint* list) {
  auto& given = TheMockEgl().attributes = ReadAttributes(list);
  const auto format = std::bit_cast<std::array<char, 4>>(given[EGL_LINUX_DRM_FOURCC_EXT]);
  const bool is_nv12 = std::string_view(format.data(), format.size()) == "NV12";
  if (!is_nv12 && std::string_view(format.data(), format.size()) != "AB24")
    return Fail(EGL_BAD_MATCH);
  if (given.contains(EGL_DMA_BUF_PLANE1_FD_EXT) != is_nv12) return Fail(EGL_BAD_ATTRIBUTE);
  // The keys of a plane's descriptor, offset and pitch follow each other.
  const auto read = [&](EGLint plane, int row, int byte, uint8_t* to, int count) {
    return pread(given[plane], to, count, given[plane + 1] + row * given[plane + 2] + byte) ==
           count;
  };
  const int width = given[EGL_WIDTH], height = given[EGL_HEIGHT];
  std::vector<uint8_t> rgba(size_t{4} * width * height);
  for (int i = 0; i < width * height; ++i) {
    const int x = i % width, y = i / width, size = is_nv12 ? 1 : 4;
    uint8_t* pixel = &rgba[size_t{4} * i];
    if (!read(EGL_DMA_BUF_PLANE0_FD_EXT, y, x * size, pixel, size)) return Fail(EGL_BAD_ACCESS);
    if (!is_nv12) continue;
    if (!read(EGL_DMA_BUF_PLANE1_FD_EXT, y / 2, x & ~1, pixel + 1, 2)) return Fail(EGL_BAD_ACCESS);
    const double luma = pixel[0], u = pixel[1] - 128, v = pixel[2] - 128;
    for (const double value :
         {luma + 1.402 * v, luma - 0.344136 * u - 0.714136 * v, luma + 1.772 * u})
      *pixel++ = std::clamp(std::lround(value), 0L, 255L);
  }
  return ImageOfPixels(display, {width, height, rgba.data()});
}

// As on Android, it is not the buffer's own address.
EGLClientBuffer ClientBufferOf(const AHardwareBuffer* buffer) {
  return const_cast<AHardwareBuffer*>(buffer + 1);
}

EGLImageKHR CreateImage(EGLDisplay display, EGLContext context, EGLenum target,
                        EGLClientBuffer buffer, const EGLint* attributes) {
  EGLImageKHR image = nullptr;
  if (target == EGL_LINUX_DMA_BUF_EXT) {
    if (context != EGL_NO_CONTEXT || buffer != nullptr) return Fail(EGL_BAD_PARAMETER);
    image = ImageOfDmaBuf(display, attributes);
  } else if (target == EGL_NATIVE_BUFFER_ANDROID) {
    const AHardwareBuffer& pixels = static_cast<const AHardwareBuffer*>(buffer)[-1];
    if (context != EGL_NO_CONTEXT || pixels.rgba == nullptr) return Fail(EGL_BAD_PARAMETER);
    image = ImageOfPixels(display, pixels);
  } else {
    image = REAL_AS(PFNEGLCREATEIMAGEKHRPROC, eglCreateImageKHR)(display, context, target, buffer,
                                                                 attributes);
  }
  if (image != nullptr) ++TheMockEgl().images;
  return image;
}

EGLBoolean DestroyImage(EGLDisplay display, EGLImageKHR image) {
  --TheMockEgl().images;
  return REAL_AS(PFNEGLDESTROYIMAGEKHRPROC, eglDestroyImageKHR)(display, image);
}

// Its descriptor is -1 from its creation in a context until that is flushed.
struct Sync {
  int descriptor;
};
std::set<Sync*> unflushed;

EGLSyncKHR CreateSync(EGLDisplay /*display*/, EGLenum type, const EGLint* list) {
  if (type != EGL_SYNC_NATIVE_FENCE_ANDROID) return Fail(EGL_BAD_ATTRIBUTE);
  const int descriptor =
      ReadAttributes(list).try_emplace(EGL_SYNC_NATIVE_FENCE_FD_ANDROID, -1).first->second;
  struct stat file = {};
  if (descriptor != -1 && (fstat(descriptor, &file) != 0 || S_ISREG(file.st_mode)))
    return Fail(EGL_BAD_ATTRIBUTE);
  auto* const sync = new Sync{descriptor};
  ++TheMockEgl().syncs;
  if (descriptor != -1) return sync;
  TheMockEgl().calls += 'S';
  unflushed.insert(sync);
  return sync;
}

EGLBoolean DestroySync(EGLDisplay /*display*/, Sync* sync) {
  --TheMockEgl().syncs;
  unflushed.erase(sync);
  close(sync->descriptor);
  delete sync;
  return EGL_TRUE;
}

EGLint WaitSync(EGLDisplay /*display*/, const Sync* sync, EGLint flags) {
  constexpr int kPatienceMs = 60'000;
  pollfd wanted = {sync->descriptor, POLLIN, 0};
  if (flags != 0 || poll(&wanted, 1, kPatienceMs) != 1) return EGL_FALSE;
  TheMockEgl().calls += 'W';
  return EGL_TRUE;
}

EGLint ExportSync(EGLDisplay /*display*/, const Sync* sync) {
  TheMockEgl().calls += 'E';
  return dup(sync->descriptor);
}

void Flush() {
  TheMockEgl().calls += 'F';
  REAL(glFinish)();
  for (Sync* sync : std::exchange(unflushed, {})) sync->descriptor = eventfd(1, EFD_CLOEXEC);
}

void Dispatch(GLuint x, GLuint y, GLuint z) {
  TheMockEgl().calls += 'K';
  REAL(glDispatchCompute)(x, y, z);
}

void Draw(GLenum mode, GLint first, GLsizei count) {
  TheMockEgl().calls += 'D';
  REAL(glDrawArrays)(mode, first, count);
}

void GetTextureParameter(GLenum target, GLenum name, GLint* value) {
  REAL(glGetTexParameteriv)(target, name, value);
  if (name == GL_REQUIRED_TEXTURE_IMAGE_UNITS_OES) *value = TheMockEgl().texture_units;
}

// The result lasts until the thread's next call.
const char* WithoutHidden(std::string extensions) {
  thread_local std::string listed;
  listed = std::move(extensions) + " ";
  const std::string& hidden = TheMockEgl().hidden;
  const size_t found = hidden.empty() ? std::string::npos : listed.find(hidden + " ");
  if (found != std::string::npos) listed.erase(found, hidden.size());
  return listed.c_str();
}

const char* GetString(GLenum name) {
  const MockEgl& mock = TheMockEgl();
  if (name == GL_RENDERER && !mock.renderer.empty()) return mock.renderer.c_str();
  if (name == GL_VERSION && !mock.version.empty()) return mock.version.c_str();
  const auto* text = reinterpret_cast<const char*>(REAL(glGetString)(name));
  return name == GL_EXTENSIONS && text != nullptr ? WithoutHidden(text) : text;
}

}  // namespace

MockEgl& TheMockEgl() {
  static auto* const kMock = new MockEgl();
  return *kMock;
}

// NOLINTBEGIN(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
__eglMustCastToProperFunctionPointerType eglGetProcAddress(const char* name) {
  const auto any = [](auto* function) { return reinterpret_cast<void*>(function); };
  const std::map<std::string_view, void*> own = {
      {"eglCreateImageKHR", any(CreateImage)},
      {"eglCreateSyncKHR", any(CreateSync)},
      {"eglDestroyImageKHR", any(DestroyImage)},
      {"eglDestroySyncKHR", any(DestroySync)},
      {"eglDupNativeFenceFDANDROID", any(ExportSync)},
      {"eglGetNativeClientBufferANDROID", any(ClientBufferOf)},
      {"eglWaitSyncKHR", any(WaitSync)},
      {"glDispatchCompute", any(Dispatch)},
      {"glDrawArrays", any(Draw)},
      {"glGetTexParameteriv", any(GetTextureParameter)},
      {"glFlush", any(Flush)},
      {"glGetString", any(GetString)}};
  return reinterpret_cast<void (*)()>(own.contains(name) ? own.at(name) : RealFunction(name));
}

const char* eglQueryString(EGLDisplay display, EGLint name) {
  const char* text = REAL(eglQueryString)(display, name);
  if (name != EGL_EXTENSIONS || text == nullptr) return text;
  std::string extensions = std::string(text) + " ";
  for (const std::string added :
       {"EGL_ANDROID_get_native_client_buffer ", "EGL_ANDROID_image_native_buffer ",
        "EGL_ANDROID_native_fence_sync ", "EGL_EXT_image_dma_buf_import ",
        "EGL_EXT_image_dma_buf_import_modifiers "}) {
    if (extensions.find(added) == std::string::npos) extensions += added;
  }
  return WithoutHidden(extensions);
}

EGLint eglGetError() {
  return mock_error == EGL_SUCCESS ? REAL(eglGetError)() : std::exchange(mock_error, EGL_SUCCESS);
}

EGLBoolean eglChooseConfig(EGLDisplay display, const EGLint* needs, EGLConfig* configs, EGLint room,
                           EGLint* count) {
  return REAL(eglChooseConfig)(display, needs, configs, room, count);
}
EGLContext eglCreateContext(EGLDisplay display, EGLConfig config, EGLContext shared,
                            const EGLint* attributes) {
  return REAL(eglCreateContext)(display, config, shared, attributes);
}
EGLSurface eglCreatePbufferSurface(EGLDisplay display, EGLConfig config, const EGLint* attributes) {
  return REAL(eglCreatePbufferSurface)(display, config, attributes);
}
EGLBoolean eglDestroyContext(EGLDisplay display, EGLContext context) {
  return REAL(eglDestroyContext)(display, context);
}
EGLBoolean eglDestroySurface(EGLDisplay display, EGLSurface surface) {
  return REAL(eglDestroySurface)(display, surface);
}
EGLContext eglGetCurrentContext() { return REAL(eglGetCurrentContext)(); }
EGLDisplay eglGetCurrentDisplay() { return REAL(eglGetCurrentDisplay)(); }
EGLDisplay eglGetDisplay(EGLNativeDisplayType native) { return REAL(eglGetDisplay)(native); }
EGLBoolean eglInitialize(EGLDisplay display, EGLint* major, EGLint* minor) {
  return REAL(eglInitialize)(display, major, minor);
}
EGLBoolean eglMakeCurrent(EGLDisplay display, EGLSurface draw, EGLSurface read,
                          EGLContext context) {
  return REAL(eglMakeCurrent)(display, draw, read, context);
}
EGLBoolean eglReleaseThread() { return REAL(eglReleaseThread)(); }
// NOLINTEND(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
