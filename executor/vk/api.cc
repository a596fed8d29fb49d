#include "executor/vk/api.h"

#include <dlfcn.h>

#include "absl/strings/str_cat.h"
#include "plan_format/plan/load_errors.h"
#include "plan_format/support/status_macros.h"

namespace kiln::vk {
namespace {

absl::StatusOr<Api> OpenLoader() {
  KILN_ASSIGN_OR_RETURN(void* const library, OpenDriverLibrary({"libvulkan.so.1", "libvulkan.so"}));
  Api functions;
  absl::Status status;
#define KILN_BIND(name) status.Update(BindFunction(#name, dlsym(library, #name), functions.name));
  KILN_VK_FUNCTIONS(KILN_BIND)
#undef KILN_BIND
  if (!status.ok()) return status;
  return functions;
}

}  // namespace

const absl::StatusOr<Api>& LoadApi() {
  // Never destroyed, because static objects may own Vulkan handles.
  static const auto* const kApi = new absl::StatusOr<Api>(OpenLoader());
  return *kApi;
}

absl::Status Check(VkResult result, const char* action) {
  if (result == VK_SUCCESS) return absl::OkStatus();
  const std::string failure = absl::StrCat("cannot ", action, ": Vulkan error ", result);
  switch (result) {
    case VK_ERROR_OUT_OF_HOST_MEMORY:
    case VK_ERROR_OUT_OF_DEVICE_MEMORY:
    case VK_ERROR_TOO_MANY_OBJECTS:
      return absl::ResourceExhaustedError(failure + " (out of memory)");
    case VK_ERROR_DEVICE_LOST:
      return DeviceLostError(failure);
    case VK_ERROR_INCOMPATIBLE_DRIVER:
      return absl::NotFoundError(failure + " (no driver has Vulkan 1.1)");
    default:
      return absl::InternalError(failure);
  }
}

}  // namespace kiln::vk
