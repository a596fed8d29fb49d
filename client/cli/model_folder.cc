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

bool IsBlob(const fs::path& file) {
  return file.parent_path().filename() == "blobs" &&
         std::ranges::all_of(file.filename().string(), absl::ascii_isxdigit);
}

// None of the paths has a link, so neither `blobs` nor a file in it can stand for something else.
bool AreBlobsOfOneRepository(const fs::path& folder, const fs::path& model, const fs::path& data) {
  const fs::path blobs = model.parent_path();
  return IsBlob(model) && IsBlob(data) && data.parent_path() == blobs &&
         IsWithin(folder.parent_path(), blobs.parent_path() / "snapshots");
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
  if (IsWithin(data, folder)) return data;
  KILN_ASSIGN_OR_RETURN(const fs::path model_itself, WithoutLinks(model));
  if (AreBlobsOfOneRepository(folder, model_itself, data)) return data;
  return outside;
}

}  // namespace kiln
