#pragma once

#include "absl/status/statusor.h"

// Fences that other devices and processes share. These need a context current, and are those of
// Executable.
namespace kiln::gl {

absl::Status AwaitSyncFile(int descriptor);
absl::StatusOr<int> MakeSyncFile();

}  // namespace kiln::gl
