#include "client/cli/admin/commands.h"
#include "client/cli/progress_bar.h"
#include "plan_format/protocol/model_name.h"
#include "plan_format/support/files.h"

namespace kiln {

absl::StatusOr<Report> VerifyCommand(const Connection& server, bool repair, absl::Status& outcome) {
  const ProgressBar bar;
  v1::VerifyRequest request;
  request.set_repair(repair);
  uint64_t files = 0;
  uint64_t bytes = 0;
  Table damaged;
  std::vector<std::string> catalog_faults;
  do {
    KILN_ASSIGN_OR_RETURN(const auto part, server.Ask<v1::VerifyResponse>(request));
    for (const std::string& fault : part.catalog_faults()) {
      catalog_faults.push_back(fault);
      outcome = absl::DataLossError("the catalog is damaged; import an export into a new server");
    }
    files += part.files();
    bytes += part.read_bytes();
    for (const v1::DamagedFile& file : part.damaged()) {
      damaged.push_back(ToReport(file));
      if (!file.repaired())
        outcome = absl::DataLossError(repair ? "not every file could be repaired"
                                             : "files are damaged; try --repair");
    }
    if (part.files() > 0) bar.Show(files, part.total_files(), "files");
    request.set_after(part.next());
  } while (!request.after().empty());
  return Report{{"files", Count(files)},
                {"read_bytes", Bytes{bytes}},
                {"damaged_files", Count(damaged.size())},
                {"damaged", damaged},
                {"catalog_faults", catalog_faults}};
}

absl::StatusOr<Report> RestoreOrphanCommand(const Connection& server, const std::string& prefix,
                                            const NewRelease& release) {
  KILN_RETURN_IF_ERROR(ModelName::Parse(release.name).status());
  v1::RestoreOrphanRequest restore;
  restore.set_digest(prefix);
  KILN_ASSIGN_OR_RETURN(const auto orphan, server.Ask<v1::Orphan>(restore));
  v1::PublishRequest publish;
  publish.set_name(release.name);
  publish.add_members()->set_model(orphan.digest());
  *publish.mutable_change() = release.change;
  return Show<v1::Published>(server, publish);
}

absl::StatusOr<Report> ImportRecordsCommand(const Connection& server, const std::string& path) {
  KILN_ASSIGN_OR_RETURN(const std::string text, ReadFile(path));
  const auto response = server.Upload<v1::ImportRecordsResponse>(v1::ImportRecordsRequest(), text);
  KILN_RETURN_IF_ERROR(Annotate(response.status(), "cannot import " + path));
  return ToReport(*response);
}

}  // namespace kiln
