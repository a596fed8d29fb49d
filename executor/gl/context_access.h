#pragma once

#include <map>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "executor/gl/api.h"
#include "executor/gl/external_image.h"
#include "plan_format/plan/bindings.h"

namespace kiln::gl {

// No plan uses more binding points of a kind, so the app's can be saved without allocating.
inline constexpr uint32_t kMostBindingPoints = 32;

// How many binding points of each kind a task may change.
struct UsedPoints : BindingCounts {
  // Whether its texture units may get external textures too.
  bool has_external_textures = false;
};

// The objects that a model has made. They are plain names because they can be deleted only where
// their context is current, which need not be where the model is destroyed.
struct OwnedNames {
  std::vector<GLuint> programs, buffers, textures;
  // By buffer: the app's frame, and the image of a texture of Kiln's own.
  std::map<uint32_t, ExternalImage> frames, own_images;
  GLuint sampler = 0;
  GLsync fence = nullptr;

  void Delete() const;
};

// The way to an OpenGL ES 3.1 context.
class ContextAccess {
 public:
  using Task = absl::FunctionRef<absl::Status()>;

  virtual ~ContextAccess() = default;

  // Fails if this thread may not call.
  virtual absl::Status CheckThread() const { return absl::OkStatus(); }
  // Runs the task with the context current. It binds no more than `used` of each kind.
  virtual absl::Status Call(Task task, UsedPoints used) = 0;
  // Deletes them, now or as soon as it can. From any thread.
  virtual void Dispose(OwnedNames names) = 0;
};

}  // namespace kiln::gl
