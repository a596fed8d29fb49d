#include "client/cli/local/record_files.h"

#include <system_error>

#include "plan_format/support/files.h"

namespace kiln {

namespace fs = std::filesystem;

absl::StatusOr<std::vector<RecordLine>> ReadRecordsUnder(const fs::path& folder) {
  std::vector<RecordLine> lines;
  std::error_code error;
  if (!fs::exists(folder, error)) return lines;
  for (fs::recursive_directory_iterator entry(folder, error), end; entry != end;
       entry.increment(error)) {
    if (entry->path().extension() != ".record") continue;
    const auto parsed = ParseRecords(ReadFile(entry->path()).value_or(""));
    if (parsed.ok()) lines.insert(lines.end(), parsed->begin(), parsed->end());
  }
  if (error) return absl::ErrnoToStatus(error.value(), "cannot list " + folder.string());
  return lines;
}

absl::Status WriteRecord(const LocalFolder& folder, const RecordLine& line) {
  return WriteFileAtomically(folder.Record(line.device_class, line.key), FormatRecords({line}));
}

}  // namespace kiln
