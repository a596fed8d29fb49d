#include "executor/cl/api.h"

#include <dlfcn.h>

#include "absl/strings/str_cat.h"
#include "plan_format/support/status_macros.h"

namespace kiln::cl {
namespace {

// An OpenCL that the process already has goes first: tools such as Oclgrind preload theirs.
absl::StatusOr<void*> FindLibrary() {
  if (dlsym(RTLD_DEFAULT, "clGetPlatformIDs") != nullptr) return RTLD_DEFAULT;
  return OpenDriverLibrary("libOpenCL");
}

absl::StatusOr<Api> OpenLoader() {
  KILN_ASSIGN_OR_RETURN(void* const library, FindLibrary());
  Api functions;
  absl::Status status;
#define KILN_BIND(name) status.Update(BindFunction(#name, dlsym(library, #name), functions.name));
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
      return absl::InternalError(failure + " (the device is not available)");
    case CL_INVALID_KERNEL_NAME:
      return absl::InternalError(failure + " (the source has no kernel of that name)");
    default:
      return absl::InternalError(failure);
  }
}

}  // namespace kiln::cl
