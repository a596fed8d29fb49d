#include "executor/driver_library.h"

#include <dlfcn.h>

namespace kiln {

absl::StatusOr<void*> OpenDriverLibrary(const std::string& name) {
  std::string first_error;
  for (const char* suffix : {".so.1", ".so"}) {
    if (void* library = dlopen((name + suffix).c_str(), RTLD_NOW | RTLD_LOCAL)) return library;
    if (first_error.empty()) first_error = dlerror();
  }
  return absl::NotFoundError(first_error);
}

}  // namespace kiln
