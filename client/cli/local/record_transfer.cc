#include "client/cli/local/record_transfer.h"

#include <system_error>

#include "client/cli/local/record_files.h"
#include "plan_format/support/status_macros.h"

namespace kiln {

absl::StatusOr<std::string> ExportRecords(const std::filesystem::path& cache_dir) {
  KILN_ASSIGN_OR_RETURN(const auto lines, ReadRecordsUnder(LocalFolder(cache_dir).Records()));
  return FormatRecords(lines);
}

absl::StatusOr<int> ImportRecords(const std::filesystem::path& cache_dir, std::string_view text) {
  const LocalFolder folder(cache_dir);
  KILN_ASSIGN_OR_RETURN(const std::vector<RecordLine> lines, ParseRecords(text));
  for (const RecordLine& line : lines) KILN_RETURN_IF_ERROR(WriteRecord(folder, line));
  std::error_code error;
  std::filesystem::remove_all(folder.Plans(), error);
  if (error) return absl::ErrnoToStatus(error.value(), "cannot remove " + folder.Plans().string());
  return static_cast<int>(lines.size());
}

}  // namespace kiln
