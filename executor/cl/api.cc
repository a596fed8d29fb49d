#include "executor/cl/api.h"

#include <dlfcn.h>

#include <functional>

#include "absl/strings/str_cat.h"
#include "plan_format/plan/load_errors.h"
#include "plan_format/support/status_macros.h"

namespace kiln::cl {
namespace {

// An OpenCL that the process already has goes first: tools such as Oclgrind preload theirs.
absl::StatusOr<void*> FindLibrary() {
  if (dlsym(RTLD_DEFAULT, "clGetPlatformIDs") != nullptr) return RTLD_DEFAULT;
  // Android has no ICD loader, and each vendor has a name for its library.
  return OpenDriverLibrary({"libOpenCL.so.1", "libOpenCL.so", "libOpenCL-pixel.so",
                            "libOpenCL-car.so", "libGLES_mali.so", "libPVROCL.so"});
}

// The library of a Pixel phone has to be switched on, and hands out its functions itself.
std::function<void*(const char*)> FunctionFinder(void* library) {
  auto* const enable = reinterpret_cast<void (*)()>(dlsym(library, "enableOpenCL"));
  auto* const find = reinterpret_cast<void* (*)(const char*)>(dlsym(library, "loadOpenCLPointer"));
  if (enable == nullptr || find == nullptr)
    return [library](const char* name) { return dlsym(library, name); };
  enable();
  return find;
}

absl::StatusOr<Api> OpenLoader() {
  KILN_ASSIGN_OR_RETURN(void* const library, FindLibrary());
  const auto find = FunctionFinder(library);
  Api functions;
  absl::Status status;
#define KILN_BIND(name) status.Update(BindFunction(#name, find(#name), functions.name));
  KILN_CL_FUNCTIONS(KILN_BIND)
#undef KILN_BIND
  if (!status.ok()) return status;
  return functions;
}

}  // namespace

const absl::StatusOr<Api>& LoadApi() {
  // Never destroyed, because static objects may own OpenCL handles.
  static const auto* const kApi = new absl::StatusOr<Api>(OpenLoader());
  return *kApi;
}

absl::Status Check(cl_int code, const char* action) {
  if (code == CL_SUCCESS) return absl::OkStatus();
  const std::string failure = absl::StrCat("cannot ", action, ": OpenCL error ", code);
  switch (code) {
    case CL_MEM_OBJECT_ALLOCATION_FAILURE:
    case CL_OUT_OF_HOST_MEMORY:
      return absl::ResourceExhaustedError(failure + " (out of memory)");
    case CL_OUT_OF_RESOURCES:
      return absl::ResourceExhaustedError(failure + " (out of resources)");
    case CL_INVALID_WORK_GROUP_SIZE:
      return absl::FailedPreconditionError(failure + " (invalid work group size)");
    case CL_DEVICE_NOT_AVAILABLE:
    case CL_INVALID_COMMAND_QUEUE:
    case CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST:
      return DeviceLostError(failure);
    case CL_INVALID_KERNEL_NAME:
      return absl::InternalError(failure + " (the source has no kernel of that name)");
    default:
      return absl::InternalError(failure);
  }
}

absl::Status CheckWait(cl_int code, const char* action) {
  absl::Status status = Check(code, action);
  if (status.ok() || IsDeviceLost(status) || code == CL_MEM_OBJECT_ALLOCATION_FAILURE ||
      code == CL_OUT_OF_HOST_MEMORY) {
    return status;
  }
  return DeviceLostError(std::string(status.message()));
}

}  // namespace kiln::cl
