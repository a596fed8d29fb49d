#pragma once

#include <filesystem>
#include <vector>

#include "absl/status/statusor.h"
#include "client/cli/local/folder.h"
#include "compiler/tuning/record_text.h"

// Each local tuning record is a file in the format of an export.
namespace kiln {

// The records at any depth under a folder, which need not exist. A damaged file counts as absent,
// so its kernel is measured again.
absl::StatusOr<std::vector<RecordLine>> ReadRecordsUnder(const std::filesystem::path& folder);
absl::Status WriteRecord(const LocalFolder& folder, const RecordLine& line);

}  // namespace kiln
