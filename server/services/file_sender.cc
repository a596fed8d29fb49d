#include "server/services/file_sender.h"

#include <algorithm>

#include "plan_format/protocol/chunks.h"

namespace kiln {
namespace {

constexpr uint64_t kPublishedBytes = 4 << 20;

}  // namespace

FileSender::FileSender(const Replica& replica)
    : replica_(replica),
      published_(replica.database, kPublishedBytes),
      compressed_(replica.config.hot_bytes / 2) {}

absl::Status FileSender::CheckAccess(const FileEntry& file, Role role) {
  if (file.kind == FileKind::kModel && role != Role::kAdmin)
    return absl::PermissionDeniedError("only an admin may read a model");
  if (file.kind != FileKind::kPlan || role != Role::kDevice) return absl::OkStatus();
  const auto find = [&](Sql& sql) -> absl::StatusOr<bool> {
    // Only the first has an index.
    for (const char* column : {"plan", "earlier_plan"}) {
      if (sql.Row(absl::StrCat("SELECT 1 FROM requests JOIN members USING (model) WHERE ", column,
                               " = $1 LIMIT 1"),
                  file.digest))
        return true;
    }
    return absl::NotFoundError("no published model has the plan " + file.digest.Hex());
  };
  return published_.Get(file.digest.Hex(), [&] { return replica_.database.Read(find); }).status();
}

absl::StatusOr<std::shared_ptr<const FileEntry>> FileSender::Find(const Digest& digest, Role role) {
  KILN_ASSIGN_OR_RETURN(auto file, replica_.files.Find(digest));
  KILN_RETURN_IF_ERROR(CheckAccess(*file, role));
  replica_.ledger.NoteUse(digest);
  return file;
}

absl::StatusOr<OpenedFile> FileSender::Open(const Digest& digest, const Caller& caller) {
  KILN_ASSIGN_OR_RETURN(const auto file, Find(digest, caller.role));
  auto read = [this, file, block = SharedBytes(), number = UINT64_MAX](
                  uint64_t offset, uint64_t most,
                  bool may_wait) mutable -> absl::StatusOr<SharedBytes> {
    if (offset / kBlockBytes != number) {
      const std::optional<SharedBytes> hot = replica_.files.PeekBlock(*file, offset);
      if (!hot && !may_wait) return SharedBytes();
      KILN_ASSIGN_OR_RETURN(block, hot ? *hot : replica_.files.ReadBlock(*file, offset));
      number = offset / kBlockBytes;
    }
    SharedBytes piece = block.Slice(offset % kBlockBytes, most);
    replica_.ledger.Count("sent_bytes", std::ssize(piece.view()));
    return piece;
  };
  return OpenedFile{file->size, std::move(read)};
}

absl::Status FileSender::Send(const v1::ReadFileRequest& request, Exchange& exchange) {
  KILN_ASSIGN_OR_RETURN(const Digest digest, Digest::FromHex(request.file()));
  KILN_ASSIGN_OR_RETURN(const auto file, Find(digest, exchange.caller.role));
  auto ranges = request.ranges();
  if (ranges.empty()) ranges.Add()->set_size(file->size);
  uint64_t at = 0;
  for (const v1::Range& range : ranges) {
    if (range.offset() < at || range.offset() > file->size ||
        range.size() > file->size - range.offset()) {
      return absl::InvalidArgumentError("ranges must ascend, lie apart and lie within the file");
    }
    const uint64_t end = range.offset() + range.size();
    for (at = range.offset(); at < end;) {
      KILN_ASSIGN_OR_RETURN(const uint64_t sent,
                            SendPiece(*file, at, end - at, request.accept_zstd(), exchange));
      at += sent;
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<uint64_t> FileSender::SendPiece(const FileEntry& file, uint64_t offset,
                                               uint64_t size, bool allow_zstd, Exchange& exchange) {
  KILN_ASSIGN_OR_RETURN(const SharedBytes block, replica_.files.ReadBlock(file, offset));
  const std::string_view piece = block.view().substr(offset % kBlockBytes, size);
  SharedBytes packed;
  if (allow_zstd) {
    const std::string key = absl::StrCat(file.digest.Hex(), offset, "+", piece.size());
    if (const std::optional<SharedBytes> kept = compressed_.Find(key)) {
      packed = *kept;
    } else {
      if (const v1::Chunk chunk = PackChunk(piece, allow_zstd); chunk.has_zstd())
        packed = SharedBytes(chunk.SerializeAsString());
      compressed_.Put(key, packed, packed.view().size());
    }
  }
  const bool is_plain = packed.view().empty();
  KILN_RETURN_IF_ERROR(is_plain ? exchange.SendPlain(block, piece)
                                : exchange.call.Send("", packed, packed.view()));
  replica_.ledger.Count("sent_bytes", std::ssize(is_plain ? piece : packed.view()));
  return piece.size();
}

}  // namespace kiln
