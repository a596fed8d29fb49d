#pragma once

#include "absl/status/statusor.h"
#include "executor/cl/connection.h"
#include "executor/runtime/backend.h"

namespace kiln::cl {

// A buffer, image buffer or image: Kiln's own, or the app's and retained. See Executable for what
// the functions mean.
class MemoryObject {
 public:
  static absl::StatusOr<MemoryObject> Allocate(const Connection& connection, const Buffer& buffer);

  cl_mem get() const { return object_.get(); }
  void Release() { object_.reset(); }
  // Takes the app's object in place of the present one, if it is of the same kind and large enough.
  absl::Status Attach(const Connection& connection, cl_mem object, uint64_t size);

  absl::Status Write(cl_command_queue queue, const Region& region, const void* bytes,
                     Copying copying) const;
  absl::Status Read(cl_command_queue queue, const Region& region, void* bytes) const;

 private:
  explicit MemoryObject(const Buffer& buffer) : buffer_(buffer) {}
  cl_mem linear() const { return behind_ != nullptr ? behind_.get() : get(); }
  absl::Status CheckImage(cl_mem image) const;

  Buffer buffer_;
  // The buffer that an image buffer shows.
  Owned<cl_mem> behind_;
  Owned<cl_mem> object_;
};

}  // namespace kiln::cl
