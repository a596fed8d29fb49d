#pragma once

#include <string>

#include "plan_format/device/gpu_info.h"

namespace kiln::cl {

// From CL_DEVICE_NAME and CL_DEVICE_VERSION. Older Adreno drivers give the model only in the
// latter.
inline std::string DeviceName(const std::string& name, const std::string& version) {
  constexpr std::string_view kFamily = "Adreno(TM)";
  const size_t found = version.find(kFamily);
  return name == kAnyAdreno && found != std::string::npos
             ? name + version.substr(found + kFamily.size())
             : name;
}

}  // namespace kiln::cl
