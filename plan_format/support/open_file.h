#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string_view>

#include "absl/status/statusor.h"
#include "plan_format/support/shared_bytes.h"

namespace kiln {

// A file descriptor. Every error names the path and the system's reason.
class OpenFile {
 public:
  // `flags` are those of open(2).
  static absl::StatusOr<OpenFile> Open(std::filesystem::path path, int flags);

  // Takes over the descriptor. `path` is what errors call it.
  OpenFile(std::filesystem::path path, int descriptor)
      : path_(std::move(path)), descriptor_(descriptor) {}
  OpenFile(OpenFile&& other) noexcept;
  OpenFile& operator=(OpenFile&& other) noexcept;
  ~OpenFile();

  int descriptor() const { return descriptor_; }

  // Returns how many bytes it has read, which is 0 only at the end.
  absl::StatusOr<size_t> ReadSome(char* to, size_t size) const;
  absl::Status Write(std::string_view bytes) const;
  // Without an offset, the same as Write.
  absl::Status WriteAt(std::optional<uint64_t> offset, std::string_view bytes) const;
  absl::Status Resize(uint64_t size) const;
  // Makes the contents survive a power cut. The name needs SyncFolder.
  absl::Status Sync() const;
  // For a regular file. It may then be closed, replaced or removed, but not changed or shortened.
  absl::StatusOr<SharedBytes> Map() const;

 private:
  std::filesystem::path path_;
  int descriptor_;
};

// "cannot ACTION PATH", with the reason and the code that `number`, an errno, stands for.
absl::Status FileError(const char* action, const std::filesystem::path& path, int number);

}  // namespace kiln
