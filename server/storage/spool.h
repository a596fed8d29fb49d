#pragma once

#include <filesystem>

#include "plan_format/support/files.h"

namespace kiln {

// As Spool, where a disk that is full or fails is the server's fault and not its caller's.
inline absl::StatusOr<SharedBytes> SpoolOnServer(const std::filesystem::path& folder,
                                                 const ByteSource& source) {
  return Spool(folder, [&](const ByteSink& sink) {
    return source([&](std::string_view piece) {
      const absl::Status status = sink(piece);
      return status.ok() ? status : absl::UnavailableError(status.message());
    });
  });
}

}  // namespace kiln
