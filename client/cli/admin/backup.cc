// An export is a folder with `snapshot`, an encoded Snapshot, and files/DIGEST for each file that
// it lists. A published file is listed even if it could not be copied.

#include <sys/stat.h>

#include <algorithm>
#include <filesystem>
#include <set>

#include "absl/strings/str_join.h"
#include "client/cli/admin/commands.h"
#include "client/cli/progress_bar.h"
#include "plan_format/support/digest.h"
#include "plan_format/support/file_lock.h"
#include "plan_format/support/files.h"

namespace kiln {
namespace {

namespace fs = std::filesystem;

constexpr char kSnapshotFile[] = "snapshot";
constexpr char kFilesFolder[] = "files";

absl::StatusOr<fs::path> PathOf(const fs::path& folder, const v1::StoredFile& file) {
  KILN_ASSIGN_OR_RETURN(const Digest digest, Digest::FromHex(file.digest()));
  return folder / kFilesFolder / digest.Hex();
}

absl::StatusOr<SharedBytes> ReadExported(const fs::path& folder, const v1::StoredFile& file) {
  KILN_ASSIGN_OR_RETURN(const fs::path path, PathOf(folder, file));
  KILN_ASSIGN_OR_RETURN(SharedBytes bytes, MapFile(path));
  if (Digest::Of(bytes.view()).Hex() == file.digest()) return bytes;
  return absl::DataLossError(path.string() + " is damaged");
}

absl::StatusOr<v1::Snapshot> ParseSnapshot(const std::string& encoded) {
  v1::Snapshot snapshot;
  if (snapshot.ParseFromString(encoded) && !snapshot.catalog().empty() &&
      (snapshot.catalog_digest().empty() ||
       snapshot.catalog_digest() == Digest::Of(snapshot.catalog()).Hex())) {
    return snapshot;
  }
  return absl::DataLossError("the snapshot is damaged");
}

absl::Status CheckReplaceable(const Connection& server, const fs::path& folder) {
  const absl::StatusOr<std::string> encoded = ReadFile(folder / kSnapshotFile);
  if (absl::IsNotFound(encoded.status())) return absl::OkStatus();
  KILN_RETURN_IF_ERROR(encoded.status());
  const absl::StatusOr<v1::Snapshot> earlier = ParseSnapshot(*encoded);
  const absl::Status status =
      earlier.ok() ? server.Upload(v1::CheckAncestryRequest(), earlier->catalog()).status()
                   : earlier.status();
  if (status.ok() || absl::IsUnavailable(status)) return status;
  return absl::FailedPreconditionError(
      absl::StrCat("the export in ", folder.string(), " stays as it is: ", status.message(),
                   "\n  import it into a new server, or export to another folder"));
}

// Copies files into the folder, and tries each only once.
class Copier {
 public:
  Copier(const Connection& server, fs::path folder) : server_(server), folder_(std::move(folder)) {}

  // False if a published file has newly failed. It may only have been removed meanwhile, which the
  // next snapshot shows.
  absl::StatusOr<bool> CopyAll(const v1::Snapshot& snapshot) {
    const ProgressBar bar;
    bool is_final = true;
    uint64_t done = 0;
    for (const v1::StoredFile& file : snapshot.files()) {
      bar.Show(done++, snapshot.files_size(), file.kind());
      // One that failed as a mere upload gets another try once it is published.
      const std::pair attempt(file.digest(), file.is_published());
      if (Has(file) || !tried_.insert(attempt).second) continue;
      KILN_RETURN_IF_ERROR(Copy(file));
      is_final &= Has(file) || !file.is_published();
    }
    return is_final;
  }

  bool Has(const v1::StoredFile& file) const { return copied_.contains(file.digest()); }
  // The first failure to read a file that the server has.
  const absl::Status& unreadable() const { return unreadable_; }

 private:
  // It fails only if the folder or the whole server does.
  absl::Status Copy(const v1::StoredFile& file) {
    if (!ReadExported(folder_, file).ok()) {
      KILN_ASSIGN_OR_RETURN(const fs::path path, PathOf(folder_, file));
      absl::Status writing;
      absl::Status reading;
      const absl::Status status = WriteFileAtomically(path, [&](const ByteSink& sink) {
        return reading = server_.StreamFile(
                   file.digest(), [&](std::string_view piece) { return writing = sink(piece); });
      });
      KILN_RETURN_IF_ERROR(reading.ok() ? status : writing);
      if (absl::IsNotFound(reading)) return absl::OkStatus();
      if (!reading.ok()) {
        KILN_RETURN_IF_ERROR(server_.Ask(v1::ListKeysRequest()).status());
        unreadable_.Update(Annotate(reading, "cannot copy " + file.digest()));
        return absl::OkStatus();
      }
    }
    copied_.insert(file.digest());
    return absl::OkStatus();
  }

  const Connection& server_;
  const fs::path folder_;
  std::set<std::pair<std::string, bool>> tried_;
  std::set<std::string> copied_;
  absl::Status unreadable_;
};

absl::Status RemoveEach(const fs::path& folder,
                        absl::FunctionRef<bool(const std::string& name)> is_left_over) {
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; entry != end; entry.increment(error)) {
    if (is_left_over(entry->path().filename()))
      KILN_RETURN_IF_ERROR(RemoveFile(entry->path(), Sync::kYes));
  }
  return error ? absl::ErrnoToStatus(error.value(), "cannot tidy " + folder.string())
               : absl::OkStatus();
}

// Empty unless it is the draft of an export that was cut off.
std::string DraftOf(const std::string& name) {
  return name.ends_with(".tmp") ? name.substr(0, name.find('.')) : "";
}

// A name that starts with no digest is not Kiln's.
absl::Status RemoveUnlisted(const fs::path& folder, const v1::Snapshot& snapshot) {
  std::set<std::string> listed;
  for (const v1::StoredFile& file : snapshot.files()) listed.insert(file.digest());
  KILN_RETURN_IF_ERROR(RemoveEach(folder / kFilesFolder, [&](const std::string& name) {
    return Digest::FromHex(DraftOf(name)).ok() ||
           (Digest::FromHex(name).ok() && !listed.contains(name));
  }));
  return RemoveEach(folder, [](const std::string& name) { return DraftOf(name) == kSnapshotFile; });
}

// In this order, so that an export which is cut off, even by a power cut, leaves a whole one.
absl::Status ReplaceSnapshot(const fs::path& folder, const v1::Snapshot& snapshot) {
  KILN_RETURN_IF_ERROR(CreateFolders(folder / kFilesFolder));
  // For a file whose export was killed just after it had named it.
  KILN_RETURN_IF_ERROR(SyncFolder(folder / kFilesFolder));
  KILN_RETURN_IF_ERROR(WriteFileAtomically(folder / kSnapshotFile, snapshot.SerializeAsString()));
  return RemoveUnlisted(folder, snapshot);
}

absl::Status Lacking(const char* who, const std::vector<std::string>& lost) {
  if (lost.empty()) return absl::OkStatus();
  return absl::DataLossError(absl::StrCat("all else was copied, but ", who,
                                          " copy of these published files is damaged or lost; ",
                                          "publish them again:\n  ", absl::StrJoin(lost, "\n  ")));
}

// What an admin has yet to resume.
absl::StatusOr<Report> DescribeSuspensions(const Connection& server) {
  KILN_ASSIGN_OR_RETURN(const auto tokens,
                        AskPages<v1::Tokens>(server, v1::ListTokensRequest(), /*all=*/true));
  KILN_ASSIGN_OR_RETURN(const auto certificates,
                        server.Ask<v1::Revocations>(v1::ListRevocationsRequest()));
  std::vector<std::string> suspended;
  for (const v1::Token& token : tokens.tokens()) {
    if (token.suspended()) suspended.push_back(token.name());
  }
  return Report{{"suspended_tokens", suspended},
                {"certificates_suspended", certificates.all_suspended()}};
}

}  // namespace

absl::StatusOr<Report> ExportCommand(const Connection& server, const std::string& folder,
                                     absl::Status& outcome) {
  // It holds the signing keys.
  umask(S_IRWXG | S_IRWXO);
  KILN_ASSIGN_OR_RETURN(const auto lock, FileLock::TryAcquire(fs::path(folder) / "lock"));
  if (!lock) return absl::FailedPreconditionError("another export is writing to " + folder);
  Copier copier(server, folder);
  v1::Snapshot snapshot;
  for (bool is_final = false; !is_final;) {
    KILN_ASSIGN_OR_RETURN(const std::string encoded,
                          server.DownloadAll(v1::ExportCatalogRequest()));
    KILN_ASSIGN_OR_RETURN(snapshot, ParseSnapshot(encoded));
    KILN_RETURN_IF_ERROR(CheckReplaceable(server, folder));
    KILN_ASSIGN_OR_RETURN(is_final, copier.CopyAll(snapshot));
  }
  v1::Snapshot written = snapshot;
  written.clear_files();
  uint64_t bytes = 0;
  std::vector<std::string> missing;
  std::vector<std::string> lost;
  for (const v1::StoredFile& file : snapshot.files()) {
    if (copier.Has(file) || file.is_published()) *written.add_files() = file;
    if (copier.Has(file)) {
      bytes += file.size();
    } else {
      (file.is_published() ? lost : missing).push_back(file.digest());
    }
  }
  KILN_RETURN_IF_ERROR(ReplaceSnapshot(folder, written));
  outcome = lost.empty() ? copier.unreadable() : Lacking("the server's", lost);
  return Report{{"files", Count(written.files_size() - lost.size())},
                {"size", Bytes{bytes}},
                {"evicted_or_damaged", missing},
                {"lost", lost}};
}

absl::StatusOr<Report> ImportCommand(const Connection& server, const std::string& folder,
                                     bool is_up_to_date, absl::Status& outcome) {
  KILN_ASSIGN_OR_RETURN(const std::string encoded, ReadFile(fs::path(folder) / kSnapshotFile));
  const absl::StatusOr<v1::Snapshot> snapshot = ParseSnapshot(encoded);
  KILN_RETURN_IF_ERROR(Annotate(snapshot.status(), folder + " holds no whole export"));
  // Published files last, so that they are the last to be evicted before the catalog protects them.
  std::vector<v1::StoredFile> files(snapshot->files().begin(), snapshot->files().end());
  std::ranges::stable_partition(files,
                                [](const v1::StoredFile& file) { return !file.is_published(); });
  std::vector<std::string> missing;
  std::vector<std::string> lost;
  {
    const ProgressBar bar;
    for (size_t i = 0; i < files.size(); ++i) {
      bar.Show(i, files.size(), files[i].kind());
      const absl::StatusOr<SharedBytes> bytes = ReadExported(folder, files[i]);
      if (absl::IsPermissionDenied(bytes.status())) return bytes.status();
      if (!bytes.ok()) {
        (files[i].is_published() ? lost : missing).push_back(files[i].digest());
        continue;
      }
      v1::UploadFileRequest upload;
      upload.set_kind(files[i].kind());
      upload.set_is_from_export(true);
      KILN_RETURN_IF_ERROR(server.Upload(upload, bytes->view()).status());
    }
  }
  v1::ImportCatalogRequest request;
  request.mutable_lost_files()->Add(lost.begin(), lost.end());
  request.set_is_up_to_date(is_up_to_date);
  KILN_ASSIGN_OR_RETURN(const auto stats, server.Upload<v1::Stats>(request, snapshot->catalog()));
  KILN_ASSIGN_OR_RETURN(const Report suspensions, DescribeSuspensions(server));
  outcome = Lacking("the export's", lost);
  return ToReport(stats) + suspensions + Report{{"damaged", missing}, {"lost", lost}};
}

}  // namespace kiln
