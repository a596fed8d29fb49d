#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include "absl/status/statusor.h"
#include "executor/gl/context_access.h"

namespace kiln::gl {

// The app's context. A call needs it current on the calling thread, and leaves its state as it was.
class BorrowedContext final : public ContextAccess {
 public:
  // The one that is current on this thread.
  static absl::StatusOr<std::shared_ptr<BorrowedContext>> Borrow();
  ~BorrowedContext() override;

  EGLDisplay display() const { return display_; }

  absl::Status CheckThread() const override;
  absl::Status Call(Task task, UsedPoints used) override;
  // On another thread the names wait for the next call, or else go when the app's context does.
  void Dispose(OwnedNames names) override;

 private:
  BorrowedContext() = default;
  bool IsCurrent() const { return api().eglGetCurrentContext() == context_; }
  void DeleteDisposed();

  EGLDisplay display_ = api().eglGetCurrentDisplay();
  EGLContext context_ = api().eglGetCurrentContext();
  std::mutex mutex_;
  std::vector<OwnedNames> disposed_;
};

}  // namespace kiln::gl
