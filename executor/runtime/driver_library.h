#pragma once

#include <initializer_list>
#include <string>

#include "absl/status/statusor.h"

// Drivers are opened at run time, so that a program starts on a device that lacks one of them.
namespace kiln {

// Opens the first that is there. It stays loaded, because drivers do not survive unloading.
absl::StatusOr<void*> OpenDriverLibrary(std::initializer_list<const char*> names);

// Stores the address of a driver's function, or names the function in an error if it is null.
template <typename Function, typename Address>
absl::Status BindFunction(const char* name, Address address, Function& function) {
  function = reinterpret_cast<Function>(address);
  if (function != nullptr) return absl::OkStatus();
  return absl::NotFoundError(std::string("the driver lacks ") + name);
}

}  // namespace kiln

// A member that points to the function of the same name.
#define KILN_FUNCTION_POINTER(name) decltype(&::name) name = nullptr;
