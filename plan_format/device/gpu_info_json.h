#pragma once

#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "plan_format/device/gpu_info.h"

// The form of GpuInfo that people read and edit. Its keys are the names of the struct's fields.
namespace kiln {

// Indented, with no final newline.
std::string GpuInfoToJson(const GpuInfo& gpu);

// Only "backend" is required: other fields take their defaults. An unknown key is an error, so that
// a misspelt limit does not pass unnoticed. Comments and a UTF-8 byte order mark are skipped.
absl::StatusOr<GpuInfo> GpuInfoFromJson(std::string_view text);

}  // namespace kiln
