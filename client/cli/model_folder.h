#pragma once

#include <filesystem>
#include <string>

#include "absl/status/statusor.h"

namespace kiln {

// The path, without links, of what the file `model` names as its external data. A model may come
// from anyone and is uploaded with that data, so it is PermissionDenied unless it lies inside the
// model's folder. The one exception is a Hugging Face cache, where each file of
// REPOSITORY/snapshots is a link to REPOSITORY/blobs/HASH, which may in turn be a link into the
// blobs that all repositories of the cache share.
absl::StatusOr<std::filesystem::path> FindInModelFolder(const std::filesystem::path& model,
                                                        const std::string& location);

}  // namespace kiln
