#include "executor/gl/borrowed_context.h"

#include <utility>

#include "executor/gl/saved_state.h"
#include "plan_format/plan/load_errors.h"
#include "plan_format/support/status_macros.h"

namespace kiln::gl {

absl::StatusOr<std::shared_ptr<BorrowedContext>> BorrowedContext::Borrow() {
  KILN_RETURN_IF_ERROR(LoadApi().status());
  if (api().eglGetCurrentContext() == EGL_NO_CONTEXT) {
    return absl::FailedPreconditionError(
        "OpenGL objects need the app's EGL context, but none is current on this thread");
  }
  // Older contexts lack even the queries that saving the state makes.
  const std::string version = CurrentString(GL_VERSION);
  if (!version.starts_with("OpenGL ES ") || version < "OpenGL ES 3.1") {
    return absl::FailedPreconditionError("the current context is " + version +
                                         ", not OpenGL ES 3.1 or later");
  }
  return std::shared_ptr<BorrowedContext>(new BorrowedContext());
}

BorrowedContext::~BorrowedContext() {
  if (IsCurrent()) DeleteDisposed();
}

absl::Status BorrowedContext::CheckThread() const {
  if (IsCurrent()) return absl::OkStatus();
  return absl::FailedPreconditionError(
      "the borrowed OpenGL ES context is not current on this thread: call from the thread that has "
      "it");
}

absl::Status BorrowedContext::Call(Task task, UsedPoints used) {
  KILN_RETURN_IF_ERROR(CheckThread());
  // An error that the app left unread is not the task's.
  if (absl::Status earlier = TakeErrors("use the context"); IsDeviceLost(earlier)) return earlier;
  DeleteDisposed();
  const SavedState saved(used);
  return task();
}

void BorrowedContext::Dispose(OwnedNames names) {
  if (IsCurrent()) return names.Delete();
  const std::lock_guard lock(mutex_);
  disposed_.push_back(std::move(names));
}

void BorrowedContext::DeleteDisposed() {
  const std::lock_guard lock(mutex_);
  for (const OwnedNames& names : disposed_) names.Delete();
  disposed_.clear();
}

}  // namespace kiln::gl
