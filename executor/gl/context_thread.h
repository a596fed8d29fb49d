#pragma once

#include <atomic>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <thread>

#include "absl/status/statusor.h"
#include "executor/gl/context_access.h"

namespace kiln::gl {

// An OpenGL ES 3.1 context without a surface, and the thread on which it is always current.
// So any thread may call, and a context of its own is never disturbed.
class ContextThread final : public ContextAccess {
 public:
  static absl::StatusOr<std::shared_ptr<ContextThread>> Start(EGLDisplay display);
  ContextThread(const ContextThread&) = delete;
  ContextThread& operator=(const ContextThread&) = delete;
  ~ContextThread() override;

  absl::Status Call(Task task, UsedPoints used) override;
  void Dispose(OwnedNames names) override;

 private:
  enum class Turn { kCaller, kContext };

  explicit ContextThread(EGLDisplay display);
  absl::Status CreateContext();
  void Serve();
  void GiveTurn(Turn turn);
  void AwaitTurn(Turn turn);

  EGLDisplay display_;
  EGLContext context_ = EGL_NO_CONTEXT;
  EGLSurface surface_ = EGL_NO_SURFACE;

  // Held through a call.
  std::mutex caller_mutex_;
  // These two belong to the side whose turn it is. A null task ends the thread.
  const Task* task_ = nullptr;
  absl::Status result_;

  std::atomic<Turn> turn_ = Turn::kCaller;
  std::mutex mutex_;
  std::condition_variable turn_changed_;
  std::thread thread_;
};

}  // namespace kiln::gl
