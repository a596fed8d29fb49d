#include "client/cli/model_folder.h"

#include <algorithm>
#include <system_error>

#include "absl/strings/ascii.h"
#include "plan_format/support/status_macros.h"

namespace kiln {
namespace {

namespace fs = std::filesystem;

absl::StatusOr<fs::path> WithoutLinks(const fs::path& path) {
  std::error_code error;
  fs::path found = fs::canonical(path, error);
  if (error) return absl::ErrnoToStatus(error.value(), "cannot read " + path.string());
  return found;
}

bool IsWithin(const fs::path& path, const fs::path& folder) {
  return std::mismatch(folder.begin(), folder.end(), path.begin(), path.end()).first ==
         folder.end();
}

bool IsNamedByHash(const fs::path& path) {
  return path.has_filename() && std::ranges::all_of(path.filename().string(), absl::ascii_isxdigit);
}

// Where a Hugging Face cache keeps the files that its repositories may have in common.
bool IsSharedBlob(const fs::path& cache, const fs::path& file) {
  const fs::path blobs = cache / "blobs";
  std::error_code ignored;
  return IsNamedByHash(file) && file.parent_path().parent_path() == blobs &&
         fs::exists(blobs / ".huggingface-shared-blobs", ignored);
}

// `repository` has no links, so its `blobs` cannot stand for another folder.
bool IsLinkToBlobOf(const fs::path& repository, const fs::path& link) {
  std::error_code error;
  const fs::path target = link.parent_path() / fs::read_symlink(link, error);
  const fs::path blob = repository / "blobs" / target.filename();
  if (error || !IsNamedByHash(blob) ||
      fs::canonical(target.parent_path(), error) != blob.parent_path()) {
    return false;
  }
  const fs::path file = fs::canonical(blob, error);
  return file == blob || IsSharedBlob(repository.parent_path(), file);
}

// `folder` has no links, and the two paths start from it.
bool AreFilesOfOneRepository(const fs::path& folder, const fs::path& model, const fs::path& data) {
  for (fs::path above = folder.parent_path(); above.has_filename(); above = above.parent_path()) {
    if (above.filename() == "snapshots" && IsLinkToBlobOf(above.parent_path(), folder / model) &&
        IsLinkToBlobOf(above.parent_path(), folder / data)) {
      return true;
    }
  }
  return false;
}

}  // namespace

absl::StatusOr<fs::path> FindInModelFolder(const fs::path& model, const std::string& location) {
  const absl::Status outside = absl::PermissionDeniedError(
      "it is not inside the model's folder; external data must be a regular file there");
  const fs::path relative = fs::path(location).lexically_normal();
  if (relative.empty() || location.find('\0') != std::string::npos)
    return absl::InvalidArgumentError("it is not the name of a file");
  if (relative.is_absolute() || *relative.begin() == "..") return outside;

  KILN_ASSIGN_OR_RETURN(const fs::path folder,
                        WithoutLinks(model.has_parent_path() ? model.parent_path() : "."));
  KILN_ASSIGN_OR_RETURN(fs::path data, WithoutLinks(folder / relative));
  if (IsWithin(data, folder) || AreFilesOfOneRepository(folder, model.filename(), relative))
    return data;
  return outside;
}

}  // namespace kiln
