#include "server/storage/file_store.h"

#include <algorithm>
#include <set>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "plan_format/protocol/signing.h"
#include "plan_format/protocol/wire.h"
#include "plan_format/support/names.h"
#include "server/support/log.h"

namespace kiln {
namespace {

// One request to S3 takes as long as some megabytes do.
constexpr uint64_t kBlocksPerRead = 16;
constexpr uint64_t kHotEntryBytes = 16 << 20;
constexpr absl::Duration kReadPatience = absl::Seconds(20);

std::string RawDigestOf(std::string_view bytes) {
  const Digest digest = Digest::Of(bytes);
  return {digest.bytes.begin(), digest.bytes.end()};
}

std::string BlockDigests(std::string_view file) {
  std::string digests;
  for (size_t offset = 0; offset < file.size(); offset += kBlockBytes) {
    digests += RawDigestOf(file.substr(offset, kBlockBytes));
  }
  return digests;
}

std::string BlockKey(const FileEntry& file, uint64_t index) {
  return absl::StrCat(file.digest.Hex(), index);
}

absl::Status Damaged(FileKind kind, const Digest& digest) {
  return absl::NotFoundError(absl::StrCat("the server's copy of the ", Name(kind), " ",
                                          digest.Hex(), " is damaged",
                                          kind == FileKind::kModel ? "; publish it again" : ""));
}

}  // namespace

std::string Name(FileKind kind) { return NameIn({"model", "plan", "check", "binaries"}, kind); }

std::optional<BlobKey> BlobKey::Parse(const std::string& key) {
  const std::vector<std::string> parts = absl::StrSplit(key, '.');
  const absl::StatusOr<Digest> digest = Digest::FromHex(parts[0]);
  int64_t written = 0;
  if (parts.size() < 4 || !digest.ok() || !absl::SimpleAtoi(parts[2], &written))
    return std::nullopt;
  return BlobKey{*digest, parts[1], absl::FromUnixSeconds(written)};
}

FileStore::FileStore(Database& database, std::unique_ptr<BlobStore> blobs, std::string store_id,
                     uint64_t hot_bytes)
    : database_(database),
      blobs_(std::move(blobs)),
      store_id_(std::move(store_id)),
      entries_(database, kHotEntryBytes,
               [](const FileEntry& file) { return file.blob.size() + file.block_digests.size(); }),
      blocks_(hot_bytes) {}

absl::Status FileStore::Add(FileKind kind, const Digest& digest, std::string_view file,
                            const std::function<absl::Status(Sql&)>& refer) {
  const auto touch = [&](Sql& sql) {
    return sql
        .Row("UPDATE files SET last_used = $2 WHERE digest = $1 AND damaged = 0 RETURNING 1",
             digest, absl::Now())
        .has_value();
  };
  bool was_there = false;
  KILN_RETURN_IF_ERROR(database_.Change([&](Sql& sql) {
    was_there = touch(sql);
    return was_there && refer ? refer(sql) : absl::OkStatus();
  }));
  if (was_there) return absl::OkStatus();

  SqlBlob manifest;
  if (kind == FileKind::kPlan) {
    KILN_ASSIGN_OR_RETURN(const PlanManifest described, PlanManifest::Of(file, digest));
    manifest.bytes = ToWire(described).SerializeAsString();
  }
  const SqlBlob block_digests = {BlockDigests(file)};
  const std::string blob = absl::StrCat(digest.Hex(), ".", store_id_, ".",
                                        absl::ToUnixSeconds(absl::Now()), ".", RandomHex(6));
  KILN_RETURN_IF_ERROR(blobs_->Put(blob, file));
  std::string unused = blob;
  absl::Status status = database_.Change([&](Sql& sql) {
    if (sql.Row("SELECT 1 FROM orphans WHERE blob = $1 AND purged = 1", blob))
      return absl::UnavailableError("orphans were purged while the file was written; try again");
    if (!touch(sql)) {
      const auto damaged = sql.Row("SELECT blob FROM files WHERE digest = $1", digest);
      unused = damaged ? damaged->Text(0) : "";
      sql.Run(
          "INSERT INTO files VALUES ($1, $2, $3, $4, 0, $5) ON CONFLICT (digest) "
          "DO UPDATE SET last_used = $4, damaged = 0, blob = $5",
          digest, Name(kind), file.size(), absl::Now(), blob);
      sql.Run("INSERT INTO file_parts VALUES ($1, $2, $3) ON CONFLICT DO NOTHING", digest,
              block_digests, manifest);
    }
    return refer ? refer(sql) : absl::OkStatus();
  });
  // After a fault it is not known whether the entry was written. If not, the blob is an orphan.
  if (IsStorageFault(status)) return status;
  if (!status.ok()) unused = blob;
  if (!unused.empty()) LogIfFailed("remove_blob", blobs_->Remove(unused));
  return status;
}

absl::StatusOr<FileEntry> FileStore::Load(const Digest& digest, bool even_if_damaged) {
  KILN_ASSIGN_OR_RETURN(const std::optional<SqlRow> row, database_.Read([&](Sql& sql) {
    return sql.Row(
        "SELECT kind, size, blob, block_digests, damaged FROM files "
        "JOIN file_parts USING (digest) WHERE digest = $1",
        digest);
  }));
  if (!row) return absl::NotFoundError("the server has no file " + digest.Hex());
  KILN_ASSIGN_OR_RETURN(const FileKind kind, ParseName(row->Text(0), FileKind::kBinaries));
  if (row->Integer(4) != 0 && !even_if_damaged) return Damaged(kind, digest);
  return FileEntry{digest, kind, static_cast<uint64_t>(row->Integer(1)), row->Text(2),
                   row->Text(3)};
}

absl::StatusOr<std::shared_ptr<const FileEntry>> FileStore::Find(const Digest& digest) {
  return entries_.Get(digest.Hex(), [&] { return Load(digest); });
}

absl::StatusOr<SharedBytes> FileStore::ReadBlock(const FileEntry& file, uint64_t offset) {
  const uint64_t wanted = offset / kBlockBytes;
  std::optional<SharedBytes> found = blocks_.Find(BlockKey(file, wanted));
  if (found) return *std::move(found);
  const Gate::Pass pass = readers_.Enter(kReadPatience);
  if ((found = blocks_.Find(BlockKey(file, wanted)))) return *std::move(found);
  if (!pass) return absl::UnavailableError("the blob store does not keep up");
  const auto keep = [&](uint64_t index, std::string_view bytes) {
    const SharedBytes block{std::string(bytes)};
    blocks_.Put(BlockKey(file, index), block, bytes.size());
    if (index == wanted) found = block;
  };
  KILN_RETURN_IF_ERROR(ReadBlocks(file, wanted, kBlocksPerRead, /*marks=*/true, keep));
  return *std::move(found);
}

absl::StatusOr<std::string> FileStore::Read(FileKind kind, const Digest& digest) {
  KILN_ASSIGN_OR_RETURN(const FileEntry file, Load(digest));
  if (file.kind != kind) return absl::InvalidArgumentError(digest.Hex() + " is no " + Name(kind));
  std::string bytes;
  bytes.reserve(file.size);
  KILN_RETURN_IF_ERROR(ReadBlocks(file, 0, file.size, /*marks=*/true,
                                  [&](uint64_t, std::string_view block) { bytes += block; }));
  return bytes;
}

absl::Status FileStore::Verify(const Digest& digest, bool marks) {
  KILN_ASSIGN_OR_RETURN(const FileEntry file, Load(digest, /*even_if_damaged=*/marks));
  KILN_RETURN_IF_ERROR(ReadBlocks(file, 0, file.size, marks, [](uint64_t, std::string_view) {}));
  if (!marks || Load(digest).ok()) return absl::OkStatus();
  // It seemed lost to a server that looked for its blobs in the wrong place.
  return database_.Change([&](Sql& sql) {
    sql.Run("UPDATE files SET damaged = 0 WHERE digest = $1 AND blob = $2", digest, file.blob);
  });
}

absl::Status FileStore::ReadBlocks(const FileEntry& file, uint64_t first, uint64_t count,
                                   bool marks,
                                   absl::FunctionRef<void(uint64_t, std::string_view)> take) {
  const uint64_t end = std::min(first + count, file.block_digests.size() / sizeof(Digest));
  std::string read;
  for (uint64_t index = first; index < end; ++index) {
    const uint64_t within = (index - first) % kBlocksPerRead * kBlockBytes;
    if (within == 0) {
      const uint64_t offset = index * kBlockBytes;
      auto bytes = blobs_->Read(file.blob, offset,
                                std::min(kBlocksPerRead * kBlockBytes, file.size - offset));
      if (!bytes.ok() && !absl::IsNotFound(bytes.status())) return bytes.status();
      read = std::move(bytes).value_or("");
    }
    const std::string_view block =
        std::string_view(read).substr(std::min(within, read.size()), kBlockBytes);
    if (RawDigestOf(block) == file.block_digests.substr(index * sizeof(Digest), sizeof(Digest))) {
      take(index, block);
      continue;
    }
    if (marks) {
      Log("warning", "damaged_blob", {{"blob", file.blob}});
      KILN_RETURN_IF_ERROR(database_.Change([&](Sql& sql) {
        sql.Run("UPDATE files SET damaged = 1 WHERE digest = $1 AND blob = $2", file.digest,
                file.blob);
      }));
    }
    return Damaged(file.kind, file.digest);
  }
  return absl::OkStatus();
}

absl::StatusOr<v1::Removal> FileStore::Remove(bool dry_run, Choose choose) {
  v1::Removal removal;
  removal.set_dry_run(dry_run);
  std::vector<std::string> blobs;
  KILN_RETURN_IF_ERROR(database_.Transact(ChangeUnless(dry_run), [&](Sql& sql) {
    KILN_ASSIGN_OR_RETURN(const std::vector<Digest> chosen, choose(sql, removal));
    for (const Digest& digest : chosen) {
      const auto row = sql.Row("DELETE FROM files WHERE digest = $1 RETURNING blob, size", digest);
      if (!row) continue;
      blobs.push_back(row->Text(0));
      removal.set_freed_bytes(removal.freed_bytes() + row->Integer(1));
    }
    return absl::OkStatus();
  }));
  removal.set_files(blobs.size());
  // What stays behind is an orphan.
  absl::Status status;
  for (size_t i = 0; i < blobs.size() && status.ok() && !dry_run; ++i)
    status = blobs_->Remove(blobs[i]);
  LogIfFailed("remove_blob", status);
  return removal;
}

absl::StatusOr<std::vector<std::string>> FileStore::UnownedBlobs() {
  KILN_ASSIGN_OR_RETURN(std::vector<std::string> keys, blobs_->List());
  KILN_ASSIGN_OR_RETURN(const SqlRows rows,
                        database_.Read([](Sql& sql) { return sql.Run("SELECT blob FROM files"); }));
  std::set<std::string> owned;
  for (const SqlRow& row : rows) owned.insert(row.Text(0));
  std::erase_if(keys, [&](const std::string& key) {
    // A catalog that is new, or the wrong one, has no say over another's blobs.
    const std::optional<BlobKey> parsed = BlobKey::Parse(key);
    return !parsed || parsed->store_id != store_id_ || owned.contains(key);
  });
  return keys;
}

}  // namespace kiln
