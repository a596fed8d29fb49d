#include "executor/gl/sync_files.h"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <memory>

#include "absl/strings/str_cat.h"
#include "executor/gl/api.h"
#include "plan_format/support/status_macros.h"

namespace kiln::gl {
namespace {

// EGL keeps it for as long as commands need it.
struct SyncDeleter {
  void operator()(EGLSyncKHR sync) const {
    api().eglDestroySyncKHR(api().eglGetCurrentDisplay(), sync);
  }
};
using Sync = std::unique_ptr<void, SyncDeleter>;

// Unless it fails, it takes over the descriptor. Without one, it follows the commands so far.
Sync CreateSync(int descriptor) {
  const std::array<EGLint, 3> attributes = {EGL_SYNC_NATIVE_FENCE_FD_ANDROID, descriptor, EGL_NONE};
  return Sync(api().eglCreateSyncKHR(api().eglGetCurrentDisplay(), EGL_SYNC_NATIVE_FENCE_ANDROID,
                                     attributes.data()));
}

}  // namespace

absl::Status AwaitSyncFile(int descriptor) {
  KILN_RETURN_IF_ERROR(
      RequireExtensions("fences", {"EGL_ANDROID_native_fence_sync", "EGL_KHR_wait_sync"}));
  if (descriptor == EGL_NO_NATIVE_FENCE_FD_ANDROID) return absl::OkStatus();
  const int copy = fcntl(descriptor, F_DUPFD_CLOEXEC, 0);
  if (copy < 0) {
    return absl::InvalidArgumentError(absl::StrCat(
        "the fence ", descriptor, " is no open file descriptor, or too many are open"));
  }
  const Sync sync = CreateSync(copy);
  if (sync == nullptr) {
    close(copy);
    return absl::InvalidArgumentError(EglFailure("import the fence as a sync file"));
  }
  if (api().eglWaitSyncKHR(api().eglGetCurrentDisplay(), sync.get(), 0) == EGL_TRUE)
    return absl::OkStatus();
  return absl::InternalError(EglFailure("wait for the fence"));
}

absl::StatusOr<int> MakeSyncFile() {
  const Sync sync = CreateSync(EGL_NO_NATIVE_FENCE_FD_ANDROID);
  if (sync == nullptr) return absl::InternalError(EglFailure("make a fence"));
  // It has no file until it has been flushed.
  api().glFlush();
  const int descriptor = api().eglDupNativeFenceFDANDROID(api().eglGetCurrentDisplay(), sync.get());
  if (descriptor < 0) return absl::InternalError(EglFailure("export a fence"));
  return descriptor;
}

}  // namespace kiln::gl
