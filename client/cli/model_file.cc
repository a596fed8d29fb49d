#include "client/cli/model_file.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <functional>
#include <optional>
#include <string>

#include "absl/strings/str_cat.h"
#include "client/cli/model_folder.h"
#include "compiler/graph/limits.h"
#include "compiler/import/import.h"
#include "plan_format/plan/plan_file.h"
#include "plan_format/protocol/messages.h"
#include "plan_format/support/files.h"
#include "plan_format/support/open_file.h"
#include "plan_format/support/status_macros.h"

namespace kiln {
namespace {

namespace fs = std::filesystem;

// Enough to tell a plan from a model.
constexpr size_t kHeadBytes = 64;
constexpr size_t kPipeStepBytes = 1 << 20;

// Unset unless it is a regular file.
std::optional<uint64_t> RegularSize(const OpenFile& file) {
  struct stat about {};
  if (fstat(file.descriptor(), &about) != 0 || !S_ISREG(about.st_mode)) return std::nullopt;
  return about.st_size;
}

absl::Status CheckSize(std::string_view head, uint64_t bytes) {
  if (!LooksLikePlan(head)) return CheckModelBytes(bytes);
  if (bytes <= kMaxFileBytes) return absl::OkStatus();
  return absl::ResourceExhaustedError(
      absl::StrCat("the plan has ", bytes, " bytes, over the limit of ", kMaxFileBytes));
}

absl::Status ReadPipe(const fs::path& path, const OpenFile& file, const ByteSink& sink) {
  std::string head;
  std::string piece(kPipeStepBytes, '\0');
  for (uint64_t total = 0;;) {
    KILN_ASSIGN_OR_RETURN(const size_t count, file.ReadSome(piece.data(), piece.size()));
    if (count == 0) return absl::OkStatus();
    head.append(piece, 0, std::min(count, kHeadBytes - head.size()));
    KILN_RETURN_IF_ERROR(Annotate(CheckSize(head, total += count), path));
    KILN_RETURN_IF_ERROR(sink({piece.data(), count}));
  }
}

absl::StatusOr<SharedBytes> ReadWithinLimit(const fs::path& path) {
  KILN_ASSIGN_OR_RETURN(const OpenFile file, OpenFile::Open(path, O_RDONLY));
  const std::optional<uint64_t> size = RegularSize(file);
  if (!size) {
    return Spool(TemporaryFolder(),
                 [&](const ByteSink& sink) { return ReadPipe(path, file, sink); });
  }
  std::string head(kHeadBytes, '\0');
  KILN_RETURN_IF_ERROR(file.ReadSome(head.data(), head.size()).status());
  KILN_RETURN_IF_ERROR(Annotate(CheckSize(head, *size), path));
  return file.Map();
}

absl::StatusOr<SharedBytes> MapSibling(const fs::path& model, const std::string& location) {
  KILN_ASSIGN_OR_RETURN(const fs::path path, FindInModelFolder(model, location));
  // Opening a pipe would otherwise wait for its writer.
  KILN_ASSIGN_OR_RETURN(const OpenFile file,
                        OpenFile::Open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK));
  const std::optional<uint64_t> size = RegularSize(file);
  if (!size) return absl::InvalidArgumentError("it is not a regular file");
  KILN_RETURN_IF_ERROR(CheckModelBytes(*size));
  return file.Map();
}

}  // namespace

absl::StatusOr<SharedBytes> ReadModelFile(const fs::path& path) {
  KILN_ASSIGN_OR_RETURN(SharedBytes contents, ReadWithinLimit(path));
  if (LooksLikePlan(contents.view())) return contents;
  const absl::StatusOr<std::optional<ByteSource>> whole =
      InlineExternalData(contents, std::bind_front(MapSibling, path));
  KILN_RETURN_IF_ERROR(Annotate(whole.status(), path));
  return *whole ? Spool(TemporaryFolder(), **whole) : contents;
}

}  // namespace kiln
