#pragma once

#include <atomic>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <thread>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "executor/gl/api.h"

namespace kiln::gl {

// An OpenGL ES 3.1 context without a surface, and the thread on which it is always current.
// Callers may therefore move between threads, and a context of their own is never disturbed.
class ContextThread {
 public:
  using Task = absl::FunctionRef<absl::Status()>;

  static absl::StatusOr<std::shared_ptr<ContextThread>> Start(EGLDisplay display);
  ContextThread(const ContextThread&) = delete;
  ContextThread& operator=(const ContextThread&) = delete;
  ~ContextThread();

  // Runs the task on the context's thread and returns its result. For one caller at a time.
  absl::Status Call(Task task);

 private:
  enum class Turn { kCaller, kContext };

  explicit ContextThread(EGLDisplay display);
  absl::Status CreateContext();
  void Serve();
  void GiveTurn(Turn turn);
  void AwaitTurn(Turn turn);

  EGLDisplay display_;
  EGLContext context_ = EGL_NO_CONTEXT;

  // These two belong to the side whose turn it is. A null task ends the thread.
  const Task* task_ = nullptr;
  absl::Status result_;

  std::atomic<Turn> turn_ = Turn::kCaller;
  std::mutex mutex_;
  std::condition_variable turn_changed_;
  std::thread thread_;
};

}  // namespace kiln::gl
