#pragma once

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#include <memory>
#include <string>
#include <type_traits>

#include "absl/status/statusor.h"
#include "executor/runtime/driver_library.h"

// The OpenCL functions that Kiln calls, with owning handles and errors as statuses.
namespace kiln::cl {

#define KILN_CL_FUNCTIONS(X)                  \
  X(clBuildProgram)                           \
  X(clCreateBuffer)                           \
  X(clCreateCommandQueue)                     \
  X(clCreateContext)                          \
  X(clCreateImage)                            \
  X(clCreateKernel)                           \
  X(clCreateProgramWithBinary)                \
  X(clCreateProgramWithSource)                \
  X(clEnqueueFillBuffer)                      \
  X(clEnqueueMarkerWithWaitList)              \
  X(clEnqueueNDRangeKernel)                   \
  X(clEnqueueReadBuffer)                      \
  X(clEnqueueReadImage)                       \
  X(clEnqueueWriteBuffer)                     \
  X(clEnqueueWriteImage)                      \
  X(clFinish)                                 \
  X(clFlush)                                  \
  X(clGetCommandQueueInfo)                    \
  X(clGetDeviceIDs)                           \
  X(clGetDeviceInfo)                          \
  X(clGetEventInfo)                           \
  X(clGetEventProfilingInfo)                  \
  X(clGetExtensionFunctionAddressForPlatform) \
  X(clGetImageInfo)                           \
  X(clGetKernelInfo)                          \
  X(clGetKernelWorkGroupInfo)                 \
  X(clGetMemObjectInfo)                       \
  X(clGetPlatformIDs)                         \
  X(clGetPlatformInfo)                        \
  X(clGetProgramBuildInfo)                    \
  X(clGetProgramInfo)                         \
  X(clReleaseCommandQueue)                    \
  X(clReleaseContext)                         \
  X(clReleaseEvent)                           \
  X(clReleaseKernel)                          \
  X(clReleaseMemObject)                       \
  X(clReleaseProgram)                         \
  X(clRetainCommandQueue)                     \
  X(clRetainContext)                          \
  X(clRetainMemObject)                        \
  X(clSetKernelArg)                           \
  X(clWaitForEvents)

struct Api {
  KILN_CL_FUNCTIONS(KILN_FUNCTION_POINTER)
};

// Opens the ICD loader on the first call.
const absl::StatusOr<Api>& LoadApi();
// LoadApi must have succeeded.
inline const Api& api() { return *LoadApi(); }

// An error says that `action` failed, and why. Lack of memory is ResourceExhausted.
absl::Status Check(cl_int code, const char* action);
// For a call that waits for work on the device. If that work failed, the context is of no more use,
// whatever code the driver chooses for it.
absl::Status CheckWait(cl_int code, const char* action);

struct Releaser {
  void operator()(cl_command_queue queue) const { api().clReleaseCommandQueue(queue); }
  void operator()(cl_context context) const { api().clReleaseContext(context); }
  void operator()(cl_event event) const { api().clReleaseEvent(event); }
  void operator()(cl_kernel kernel) const { api().clReleaseKernel(kernel); }
  void operator()(cl_mem buffer) const { api().clReleaseMemObject(buffer); }
  void operator()(cl_program program) const { api().clReleaseProgram(program); }
};

template <typename Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Releaser>;

// Calls a clCreate function with all its arguments but the last, which receives the error.
template <typename Handle, typename... Parameters, typename... Arguments>
absl::StatusOr<Owned<Handle>> Create(const char* action, Handle (*create)(Parameters...),
                                     Arguments... arguments) {
  cl_int code = CL_SUCCESS;
  Owned<Handle> object(create(arguments..., &code));
  if (code != CL_SUCCESS) return Check(code, action);
  return object;
}

// These call a clGetInfo function with the arguments before the size. What the driver does not know
// is zero or empty.
template <typename T, typename Function, typename... Arguments>
T Query(Function get_info, Arguments... arguments) {
  T value{};
  get_info(arguments..., sizeof(value), &value, nullptr);
  return value;
}

template <typename Function, typename... Arguments>
std::string QueryText(Function get_info, Arguments... arguments) {
  size_t size = 0;
  get_info(arguments..., 0, nullptr, &size);
  std::string text(size + 1, '\0');
  get_info(arguments..., size, text.data(), nullptr);
  text.resize(text.find('\0'));
  return text;
}

}  // namespace kiln::cl
