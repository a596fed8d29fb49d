#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "client/cli/local/folder.h"
#include "compiler/requests/tuning_store.h"

// Tuning records as text. An export and the file of a single record have the same format.
namespace kiln {

struct RecordLine {
  std::string device_class;
  std::string key;
  TuningRecord record;

  bool operator==(const RecordLine&) const = default;
};

// Sorted.
std::string FormatRecords(const std::vector<RecordLine>& lines);
// Takes several files joined, and the line ends and byte order mark that an editor may add.
absl::StatusOr<std::vector<RecordLine>> ParseRecords(std::string_view text);

// The records at any depth under a folder, which need not exist. A damaged file counts as absent,
// so its kernel is measured again.
absl::StatusOr<std::vector<RecordLine>> ReadRecordsUnder(const std::filesystem::path& folder);
absl::Status WriteRecord(const LocalFolder& folder, const RecordLine& line);

}  // namespace kiln
