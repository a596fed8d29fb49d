#pragma once

#include <array>
#include <cstddef>
#include <map>
#include <memory>
#include <span>
#include <utility>

#include "executor/cl/connection.h"

namespace kiln::cl {

// An operation with a kernel object of its own, whose arguments are set once.
struct BoundKernel {
  Owned<cl_kernel> kernel;
  std::array<size_t, 3> threads{};
  std::array<size_t, 3> work_group{};
  bool then_flush = false;

  // OpenCL 1.2 refuses to enqueue an empty grid.
  bool IsEmpty() const { return threads[0] == 0 || threads[1] == 0 || threads[2] == 0; }

  absl::Status Enqueue(cl_command_queue queue, cl_event* event = nullptr) const {
    return Check(api().clEnqueueNDRangeKernel(queue, kernel.get(), threads.size(), nullptr,
                                              threads.data(), work_group.data(), 0, nullptr, event),
                 "launch a kernel");
  }
};

// Ranges of launches that are recorded once, where the driver's cl_khr_command_buffer is known to
// work.
class CommandBuffers {
 public:
  // `connection` must outlive it.
  explicit CommandBuffers(const Connection& connection);

  // Enqueues the launches from `first` up to `end`. It returns the first that it could not, and
  // leaves those from there on to the caller.
  size_t Replay(std::span<const BoundKernel> launches, size_t first, size_t end);
  // After the queue has run dry. A driver need not take a buffer that is still in the queue.
  void NoteIdle() { is_in_queue_ = false; }
  // After a kernel's argument has changed.
  void Forget() { recorded_.clear(); }

 private:
  // The extension is provisional, and its types differ between headers. These calls have not.
  struct Functions {
    void*(CL_API_CALL* create)(cl_uint, const cl_command_queue*, const void*, cl_int*);
    cl_int(CL_API_CALL* add_kernel)(void*, cl_command_queue, const void*, cl_kernel, cl_uint,
                                    const size_t*, const size_t*, const size_t*, cl_uint,
                                    const cl_uint*, cl_uint*, void*);
    cl_int(CL_API_CALL* finalize)(void*);
    cl_int(CL_API_CALL* enqueue)(cl_uint, cl_command_queue*, void*, cl_uint, const cl_event*,
                                 cl_event*);
    cl_int(CL_API_CALL* release)(void*);
  };

  // Null if the driver refuses.
  std::shared_ptr<void> Record(std::span<const BoundKernel> launches) const;

  const Connection& connection_;
  Functions functions_{};
  // In one buffer; 0 if none is used.
  size_t most_kernels_ = 0;
  bool is_in_queue_ = false;
  std::map<std::pair<size_t, size_t>, std::shared_ptr<void>> recorded_;
};

}  // namespace kiln::cl
