#include "executor/runtime/driver_library.h"

#include <dlfcn.h>

namespace kiln {

absl::StatusOr<void*> OpenDriverLibrary(std::initializer_list<const char*> names) {
  std::string first_error;
  for (const char* name : names) {
    if (void* library = dlopen(name, RTLD_NOW | RTLD_LOCAL)) return library;
    if (first_error.empty()) first_error = dlerror();
  }
  return absl::NotFoundError(first_error);
}

}  // namespace kiln
