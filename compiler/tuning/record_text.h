#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "compiler/tuning/store.h"

// Tuning records as text, for export and import.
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

}  // namespace kiln
