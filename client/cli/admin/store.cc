#include <sys/stat.h>

#include <algorithm>
#include <filesystem>

#include "client/cli/admin/commands.h"
#include "client/cli/progress_bar.h"
#include "plan_format/support/digest.h"
#include "plan_format/support/files.h"

namespace kiln {
namespace {

namespace fs = std::filesystem;

// An export is this file, an encoded Snapshot, and files/DIGEST for each file that it lists.
constexpr char kSnapshotFile[] = "snapshot";

absl::StatusOr<fs::path> PathOf(const fs::path& folder, const v1::StoredFile& file) {
  KILN_ASSIGN_OR_RETURN(const Digest digest, Digest::FromHex(file.digest()));
  return folder / "files" / digest.Hex();
}

absl::StatusOr<std::string> ReadExported(const fs::path& folder, const v1::StoredFile& file) {
  KILN_ASSIGN_OR_RETURN(const fs::path path, PathOf(folder, file));
  KILN_ASSIGN_OR_RETURN(std::string bytes, ReadFile(path));
  if (Digest::Of(bytes).Hex() == file.digest()) return bytes;
  return absl::DataLossError(path.string() + " is damaged");
}

}  // namespace

absl::StatusOr<Report> ListPlansCommand(const Connection& server, v1::ListPlansRequest request,
                                        bool all) {
  v1::ListPlansResponse list;
  do {
    KILN_ASSIGN_OR_RETURN(const auto page, server.Ask<v1::ListPlansResponse>(request));
    list.mutable_plans()->MergeFrom(page.plans());
    list.set_next_page(page.next_page());
    request.set_page(page.next_page());
  } while (all && !list.next_page().empty());
  Report report = ToReport(list);
  if (list.next_page().empty()) report.pop_back();
  return report;
}

absl::StatusOr<Report> VerifyCommand(const Connection& server, bool repair, absl::Status& outcome) {
  const ProgressBar bar;
  v1::VerifyRequest request;
  request.set_repair(repair);
  uint64_t files = 0;
  uint64_t bytes = 0;
  Table damaged;
  do {
    KILN_ASSIGN_OR_RETURN(const auto part, server.Ask<v1::VerifyResponse>(request));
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
                {"damaged", damaged}};
}

absl::StatusOr<Report> ExportCommand(const Connection& server, const std::string& folder) {
  // It holds the signing keys.
  umask(S_IRWXG | S_IRWXO);
  KILN_ASSIGN_OR_RETURN(const std::string encoded, server.DownloadAll(v1::ExportCatalogRequest()));
  v1::Snapshot all;
  if (!all.ParseFromString(encoded))
    return absl::DataLossError("the server's snapshot is malformed");
  v1::Snapshot written;
  written.set_catalog(all.catalog());
  const ProgressBar bar;
  uint64_t done = 0;
  uint64_t bytes = 0;
  std::vector<std::string> missing;
  for (const v1::StoredFile& file : all.files()) {
    bar.Show(done++, all.files_size(), file.kind());
    if (!ReadExported(folder, file).ok()) {
      const absl::StatusOr<std::string> contents = server.ReadFile(file.digest());
      // An import refuses to go without a published model, so such an export must not pass for
      // whole.
      if (absl::IsNotFound(contents.status()) && !file.is_published()) {
        missing.push_back(file.digest());
        continue;
      }
      KILN_RETURN_IF_ERROR(contents.status());
      KILN_ASSIGN_OR_RETURN(const fs::path path, PathOf(folder, file));
      KILN_RETURN_IF_ERROR(WriteFileAtomically(path, *contents));
    }
    *written.add_files() = file;
    bytes += file.size();
  }
  // Last, so that an export which was cut off leaves the one before it whole.
  KILN_RETURN_IF_ERROR(
      WriteFileAtomically(fs::path(folder) / kSnapshotFile, written.SerializeAsString()));
  return Report{{"files", Count(written.files_size())},
                {"size", Bytes{bytes}},
                {"evicted_or_damaged", missing}};
}

absl::StatusOr<Report> ImportCommand(const Connection& server, const std::string& folder) {
  KILN_ASSIGN_OR_RETURN(const std::string encoded, ReadFile(fs::path(folder) / kSnapshotFile));
  v1::Snapshot snapshot;
  if (!snapshot.ParseFromString(encoded) || snapshot.catalog().empty())
    return absl::DataLossError(folder + " holds no whole export");
  // Models last, so that they are the last to be evicted before the catalog protects them.
  std::vector<v1::StoredFile> files(snapshot.files().begin(), snapshot.files().end());
  std::ranges::stable_partition(files,
                                [](const v1::StoredFile& file) { return !file.is_published(); });
  {
    const ProgressBar bar;
    for (size_t i = 0; i < files.size(); ++i) {
      bar.Show(i, files.size(), files[i].kind());
      KILN_ASSIGN_OR_RETURN(const std::string bytes, ReadExported(folder, files[i]));
      KILN_RETURN_IF_ERROR(server.UploadFile(files[i].kind(), bytes));
    }
  }
  KILN_ASSIGN_OR_RETURN(const auto stats,
                        server.Upload<v1::Stats>(v1::ImportCatalogRequest(), snapshot.catalog()));
  return ToReport(stats);
}

absl::StatusOr<Report> ImportRecordsCommand(const Connection& server, const std::string& path) {
  KILN_ASSIGN_OR_RETURN(const std::string text, ReadFile(path));
  const auto response = server.Upload<v1::ImportRecordsResponse>(v1::ImportRecordsRequest(), text);
  KILN_RETURN_IF_ERROR(Annotate(response.status(), "cannot import " + path));
  return ToReport(*response);
}

}  // namespace kiln
