#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "plan_format/service/messages.h"

// The files of a device's cache. One that is missing, damaged or of another version reads as
// nothing, and the next write repairs it.
namespace kiln {

std::optional<std::string> ReadKeptPlan(const std::filesystem::path& path);
absl::Status KeepPlan(const std::filesystem::path& path, std::string_view file);

std::optional<std::vector<DeclaredInput>> ReadKeptInputs(const std::filesystem::path& path);
absl::Status KeepInputs(const std::filesystem::path& path,
                        const std::vector<DeclaredInput>& inputs);

}  // namespace kiln
