#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"

// Carries the tuning records of OpenLocalSource from one cache folder to another.
namespace kiln {

// The records of every device class, as sorted lines of text.
absl::StatusOr<std::string> ExportRecords(const std::filesystem::path& cache_dir);

// Adds exported records, replacing those for the same kernels, and returns how many there were.
// Plans compiled here are dropped, so that the next request uses the new records.
absl::StatusOr<int> ImportRecords(const std::filesystem::path& cache_dir, std::string_view text);

}  // namespace kiln
