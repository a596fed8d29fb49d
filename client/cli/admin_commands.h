#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "client/admin_client.h"
#include "client/cli/report/report.h"

// The commands of `kiln-admin`. Each returns what there is to print.
namespace kiln {

// An empty `name` means the file's name without its extension.
absl::StatusOr<Report> PublishCommand(AdminClient& admin, const std::string& path,
                                      const std::string& name);
absl::StatusOr<Report> ListCommand(AdminClient& admin);
absl::StatusOr<Report> StatsCommand(AdminClient& admin);
absl::StatusOr<Report> RemoveModelCommand(AdminClient& admin, const std::string& name);
// `prefix` must begin the digest of exactly one plan.
absl::StatusOr<Report> RemovePlanCommand(AdminClient& admin, const std::string& prefix);
absl::StatusOr<Report> ImportRecordsCommand(AdminClient& admin, const std::string& path);

}  // namespace kiln
