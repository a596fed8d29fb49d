#include "executor/gl/context_thread.h"

#include <array>
#include <chrono>
#include <utility>

#include "absl/strings/match.h"
#include "plan_format/support/status_macros.h"

namespace kiln::gl {
namespace {

// Waking a sleeping thread takes as long as several dispatches, so each side polls for about the
// length of a small model's run before it sleeps.
constexpr std::chrono::milliseconds kPollingTime{1};

absl::Status NoContext(const char* action) { return absl::NotFoundError(EglFailure(action)); }

}  // namespace

absl::StatusOr<std::shared_ptr<ContextThread>> ContextThread::Start(EGLDisplay display) {
  std::shared_ptr<ContextThread> thread(new ContextThread(display));
  KILN_RETURN_IF_ERROR(thread->Call([&] { return thread->CreateContext(); }, {}));
  return thread;
}

ContextThread::ContextThread(EGLDisplay display)
    : display_(display), thread_([this] { Serve(); }) {}

ContextThread::~ContextThread() {
  task_ = nullptr;
  GiveTurn(Turn::kContext);
  thread_.join();
}

absl::Status ContextThread::Call(Task task, UsedPoints /*used*/) {
  const std::lock_guard lock(caller_mutex_);
  task_ = &task;
  GiveTurn(Turn::kContext);
  AwaitTurn(Turn::kCaller);
  task_ = nullptr;
  return std::move(result_);
}

void ContextThread::Dispose(OwnedNames names) {
  const auto release = [&] {
    // A program in use would outlive its deletion.
    api().glUseProgram(0);
    names.Delete();
    return absl::OkStatus();
  };
  Call(release, {}).IgnoreError();
}

// The display is never terminated, because the whole process shares it.
absl::Status ContextThread::CreateContext() {
  if (api().eglInitialize(display_, nullptr, nullptr) == EGL_FALSE) {
    return NoContext("initialise the display");
  }
  // On some PowerVR drivers a fence crashes in a context without a surface. So it has a pixel of
  // one wherever the display offers that.
  constexpr EGLint kAnySurface = 0;
  EGLConfig config = nullptr;
  EGLint configs = 0;
  for (const EGLint surfaces : {EGL_PBUFFER_BIT, kAnySurface}) {
    const std::array<EGLint, 5> needs = {EGL_RENDERABLE_TYPE, EGL_OPENGL_ES3_BIT, EGL_SURFACE_TYPE,
                                         surfaces, EGL_NONE};
    if (configs == 0) api().eglChooseConfig(display_, needs.data(), &config, 1, &configs);
  }
  if (configs == 0) return NoContext("find an OpenGL ES 3 configuration");

  // Unless it is asked to, a driver keeps quiet about a reset.
  const char* extensions = api().eglQueryString(display_, EGL_EXTENSIONS);
  const bool can_report_resets =
      absl::StrContains(absl::NullSafeStringView(extensions), "EGL_EXT_create_context_robustness");
  const std::array<EGLint, 7> attributes = {
      EGL_CONTEXT_MAJOR_VERSION,
      3,
      EGL_CONTEXT_MINOR_VERSION,
      1,
      can_report_resets ? EGL_CONTEXT_OPENGL_RESET_NOTIFICATION_STRATEGY_EXT : EGL_NONE,
      EGL_LOSE_CONTEXT_ON_RESET_EXT,
      EGL_NONE};
  context_ = api().eglCreateContext(display_, config, EGL_NO_CONTEXT, attributes.data());
  if (context_ == EGL_NO_CONTEXT) return NoContext("create an OpenGL ES 3.1 context");
  constexpr std::array<EGLint, 5> kOnePixel = {EGL_WIDTH, 1, EGL_HEIGHT, 1, EGL_NONE};
  surface_ = api().eglCreatePbufferSurface(display_, config, kOnePixel.data());
  if (api().eglMakeCurrent(display_, surface_, surface_, context_) == EGL_FALSE) {
    return NoContext("use the context");
  }
  if (HasExtension("GL_KHR_parallel_shader_compile")) {
    constexpr GLuint kAsManyAsPossible = 0xffffffff;
    api().glMaxShaderCompilerThreadsKHR(kAsManyAsPossible);
  }
  return absl::OkStatus();
}

void ContextThread::Serve() {
  for (AwaitTurn(Turn::kContext); task_ != nullptr; AwaitTurn(Turn::kContext)) {
    result_ = (*task_)();
    GiveTurn(Turn::kCaller);
  }
  if (context_ != EGL_NO_CONTEXT) {
    api().eglMakeCurrent(display_, EGL_NO_SURFACE, EGL_NO_SURFACE, EGL_NO_CONTEXT);
    api().eglDestroyContext(display_, context_);
  }
  if (surface_ != EGL_NO_SURFACE) api().eglDestroySurface(display_, surface_);
  api().eglReleaseThread();
}

void ContextThread::GiveTurn(Turn turn) {
  const std::lock_guard lock(mutex_);
  turn_ = turn;
  turn_changed_.notify_all();
}

void ContextThread::AwaitTurn(Turn turn) {
  const auto bedtime = std::chrono::steady_clock::now() + kPollingTime;
  while (std::chrono::steady_clock::now() < bedtime) {
    if (turn_ == turn) return;
    std::this_thread::yield();
  }
  std::unique_lock lock(mutex_);
  turn_changed_.wait(lock, [&] { return turn_ == turn; });
}

}  // namespace kiln::gl
