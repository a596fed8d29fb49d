#include "client/cli/model_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <memory>
#include <utility>

#include "client/cli/model_folder.h"
#include "compiler/graph/limits.h"
#include "compiler/import/import.h"
#include "plan_format/plan/plan_file.h"
#include "plan_format/protocol/messages.h"
#include "plan_format/support/status_macros.h"

namespace kiln {
namespace {

namespace fs = std::filesystem;

// Enough to tell a plan from a model.
constexpr uint64_t kHeadBytes = 64;
constexpr uint64_t kPipeStepBytes = 1 << 20;

class InputFile {
 public:
  static absl::StatusOr<std::shared_ptr<InputFile>> Open(const fs::path& path, int flags) {
    auto file = std::make_shared<InputFile>(path, flags);
    if (file->number_ < 0 || fstat(file->number_, &file->about_) != 0) return file->Failure();
    return file;
  }

  InputFile(fs::path path, int flags)
      : path_(std::move(path)), number_(open(path_.c_str(), O_RDONLY | O_CLOEXEC | flags)) {}
  InputFile(const InputFile&) = delete;
  InputFile& operator=(const InputFile&) = delete;
  ~InputFile() {
    if (number_ >= 0) close(number_);
  }

  bool is_regular() const { return S_ISREG(about_.st_mode); }
  // 0 for a pipe.
  uint64_t size() const { return about_.st_size; }

  // Reads on until `bytes` has that size. False if the file ended first.
  absl::StatusOr<bool> Fill(std::string& bytes, uint64_t size) {
    size_t filled = bytes.size();
    bytes.resize(size);
    while (filled < size) {
      const ssize_t count = read(number_, &bytes[filled], size - filled);
      if (count < 0 && errno != EINTR) return Failure();
      if (count > 0) filled += count;
      if (count == 0) break;
    }
    bytes.resize(filled);
    return filled == size;
  }

  absl::StatusOr<std::string> ReadRange(uint64_t offset, uint64_t length) {
    if (lseek(number_, static_cast<off_t>(offset), SEEK_SET) < 0) return Failure();
    std::string bytes;
    KILN_ASSIGN_OR_RETURN(const bool is_whole, Fill(bytes, length));
    if (!is_whole) return absl::DataLossError("the file shrank while it was read");
    return bytes;
  }

 private:
  absl::Status Failure() const {
    const int code = errno;
    return absl::ErrnoToStatus(code, "cannot read " + path_.string());
  }

  const fs::path path_;
  const int number_;
  struct stat about_ {};
};

absl::Status CheckSize(std::string_view head, uint64_t bytes) {
  if (!LooksLikePlan(head)) return CheckModelBytes(bytes);
  if (bytes <= kMaxFileBytes) return absl::OkStatus();
  return absl::ResourceExhaustedError(
      absl::StrCat("the plan has ", bytes, " bytes, over the limit of ", kMaxFileBytes));
}

absl::StatusOr<std::string> ReadWithinLimit(const fs::path& path) {
  KILN_ASSIGN_OR_RETURN(const auto file, InputFile::Open(path, 0));
  std::string contents;
  for (uint64_t wanted = kHeadBytes;;) {
    KILN_ASSIGN_OR_RETURN(const bool may_have_more, file->Fill(contents, wanted));
    const uint64_t least_size = std::max<uint64_t>(file->size(), contents.size());
    KILN_RETURN_IF_ERROR(Annotate(CheckSize(contents, least_size), path));
    if (!may_have_more) return contents;
    wanted = least_size + kPipeStepBytes;
  }
}

absl::StatusOr<SiblingFile> OpenSibling(const fs::path& model, const std::string& location) {
  KILN_ASSIGN_OR_RETURN(const fs::path path, FindInModelFolder(model, location));
  // Opening a pipe would otherwise wait for its writer.
  KILN_ASSIGN_OR_RETURN(const auto file, InputFile::Open(path, O_NOFOLLOW | O_NONBLOCK | O_NOCTTY));
  if (!file->is_regular()) return absl::InvalidArgumentError("it is not a regular file");
  return SiblingFile{file->size(), std::bind_front(&InputFile::ReadRange, file)};
}

}  // namespace

absl::StatusOr<SharedBytes> ReadModelFile(const fs::path& path) {
  KILN_ASSIGN_OR_RETURN(std::string contents, ReadWithinLimit(path));
  if (LooksLikePlan(contents)) return SharedBytes(std::move(contents));
  absl::StatusOr<std::string> whole =
      InlineExternalData(std::move(contents), std::bind_front(OpenSibling, path));
  KILN_RETURN_IF_ERROR(Annotate(whole.status(), path));
  return SharedBytes(*std::move(whole));
}

}  // namespace kiln
