#include <iostream>

#include "client/cli/commands/commands.h"
#include "client/cli/local/record_transfer.h"
#include "client/cli/report/report.h"
#include "plan_format/support/files.h"
#include "plan_format/support/status_macros.h"

namespace kiln {
namespace {

absl::Status RequireNoServer(const Flags& flags) {
  if (flags.remote.server.empty()) return absl::OkStatus();
  return absl::InvalidArgumentError(
      "leave out --server, or use `kiln-admin records` for a server's");
}

}  // namespace

absl::Status ExportRecordsCommand(const Flags& flags) {
  KILN_RETURN_IF_ERROR(RequireNoServer(flags));
  KILN_ASSIGN_OR_RETURN(const std::string text, ExportRecords(flags.cache_dir));
  std::cout << text;
  return absl::OkStatus();
}

absl::Status ImportRecordsCommand(const Flags& flags) {
  KILN_RETURN_IF_ERROR(RequireNoServer(flags));
  KILN_ASSIGN_OR_RETURN(const std::string text, ReadFile(flags.path));
  const absl::StatusOr<int> count = ImportRecords(flags.cache_dir, text);
  KILN_RETURN_IF_ERROR(Annotate(count.status(), flags.path));
  std::cout << Format({{"imported_records", Count(*count)}}, flags.json);
  return absl::OkStatus();
}

}  // namespace kiln
