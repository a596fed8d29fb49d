#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>

#include "plan_format/device/gpu_info.h"

namespace kiln {

// The index of the device that DeviceOptions::device asks for. A number is an index if there is
// such a device. Anything else is part of a name, in any case; among matches a GPU goes first.
std::optional<size_t> ChooseDevice(std::span<const GpuInfo> devices, const std::string& wanted);

}  // namespace kiln
