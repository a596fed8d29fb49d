#include "server/storage/file_store.h"

#include <algorithm>
#include <set>
#include <utility>

#include "plan_format/protocol/wire.h"
#include "plan_format/support/environment.h"
#include "plan_format/support/names.h"
#include "server/storage/spool.h"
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

FileStore::FileStore(Database& database, std::unique_ptr<BlobStore> blobs, std::string store_id,
                     uint64_t hot_bytes, std::filesystem::path spool_folder)
    : database_(database),
      blobs_(std::move(blobs)),
      store_id_(std::move(store_id)),
      spool_folder_(std::move(spool_folder)),
      entries_(database, kHotEntryBytes,
               [](const FileEntry& file) {
                 return file.block_digests.size() +
                        file.extents.size() * (sizeof(Extent) + file.blob.size());
               }),
      blocks_(hot_bytes) {}

absl::Status FileStore::Add(FileKind kind, const Digest& digest, std::string_view file,
                            const std::function<absl::Status(Sql&)>& refer) {
  const auto touch = [&](Sql& sql) {
    return sql
        .Row("UPDATE files SET last_used = $2 WHERE digest = $1 AND damaged = 0 RETURNING 1",
             digest, WallTime())
        .has_value();
  };
  bool was_there = false;
  bool is_repair = false;
  KILN_RETURN_IF_ERROR(database_.Change([&](Sql& sql) {
    was_there = touch(sql);
    is_repair = sql.Row("SELECT 1 FROM files WHERE digest = $1", digest).has_value();
    return was_there && refer ? refer(sql) : absl::OkStatus();
  }));
  if (was_there) return absl::OkStatus();

  PlanManifest manifest;
  SqlBlob encoded_manifest;
  if (kind == FileKind::kPlan) {
    KILN_ASSIGN_OR_RETURN(manifest, PlanManifest::Of(file, digest));
    encoded_manifest.bytes = ToWire(manifest).SerializeAsString();
  }
  const SqlBlob block_digests = {BlockDigests(file)};
  NewSegments segments(file, manifest);
  const absl::Status shared = segments.Write(database_, *blobs_, store_id_, is_repair);
  const absl::StatusOr<std::string> blob =
      shared.ok() ? WriteOwnBlob(digest, file, segments) : shared;
  std::vector<std::string> written = segments.WrittenBlobs();
  if (!blob.ok()) {
    RemoveBlobs(written);
    return blob.status();
  }
  written.push_back(*blob);

  std::vector<std::string> unused = written;
  absl::Status status = database_.Change([&](Sql& sql) {
    for (const std::string& key : written) {
      if (sql.Row("SELECT 1 FROM orphans WHERE blob = $1 AND purged = 1", key))
        return absl::UnavailableError("orphans were purged while the file was written; try again");
    }
    if (!touch(sql)) {
      KILN_ASSIGN_OR_RETURN(unused, segments.Enter(sql, *blob));
      if (const auto damaged = sql.Row("SELECT blob FROM files WHERE digest = $1", digest))
        unused.push_back(damaged->Text(0));
      sql.Run(
          "INSERT INTO files VALUES ($1, $2, $3, $4, 0, $5) ON CONFLICT (digest) "
          "DO UPDATE SET last_used = $4, damaged = 0, blob = $5",
          digest, Name(kind), file.size(), WallTime(), *blob);
      sql.Run("INSERT INTO file_parts VALUES ($1, $2, $3) ON CONFLICT DO NOTHING", digest,
              block_digests, encoded_manifest);
      if (is_repair) SweepSegments(sql, unused);
    }
    return refer ? refer(sql) : absl::OkStatus();
  });
  // After a fault it is not known whether the entry was written. If not, the blobs are orphans.
  if (!IsStorageFault(status)) RemoveBlobs(status.ok() ? unused : written);
  return status;
}

absl::StatusOr<std::string> FileStore::WriteOwnBlob(const Digest& digest, std::string_view file,
                                                    const NewSegments& segments) {
  SharedBytes own(nullptr, file);
  if (!segments.empty()) {
    KILN_ASSIGN_OR_RETURN(
        own, SpoolOnServer(spool_folder_, std::bind_front(&NewSegments::WriteRest, &segments)));
  }
  std::string key = BlobKey{digest, store_id_, WallTime()}.NewText();
  KILN_RETURN_IF_ERROR(blobs_->Put(key, own.view()));
  return key;
}

void FileStore::RemoveBlobs(const std::vector<std::string>& keys) {
  absl::Status status;
  for (size_t i = 0; i < keys.size() && status.ok(); ++i) status = blobs_->Remove(keys[i]);
  LogIfFailed("remove_blob", status);
}

absl::StatusOr<FileEntry> FileStore::Load(const Digest& digest, bool even_if_damaged) {
  return database_.Read([&](Sql& sql) -> absl::StatusOr<FileEntry> {
    const std::optional<SqlRow> row = sql.Row(
        "SELECT kind, size, blob, block_digests, damaged FROM files "
        "JOIN file_parts USING (digest) WHERE digest = $1",
        digest);
    if (!row) return absl::NotFoundError("the server has no file " + digest.Hex());
    KILN_ASSIGN_OR_RETURN(const FileKind kind, ParseName(row->Text(0), FileKind::kBinaries));
    if (row->Integer(4) != 0 && !even_if_damaged) return Damaged(kind, digest);
    const auto size = static_cast<uint64_t>(row->Integer(1));
    return FileEntry{digest,       kind,         size,
                     row->Text(2), row->Text(3), ListExtents(sql, row->Text(2), size)};
  });
}

absl::StatusOr<std::shared_ptr<const FileEntry>> FileStore::Find(const Digest& digest) {
  return entries_.Get(digest.Hex(), [&] { return Load(digest); });
}

std::optional<SharedBytes> FileStore::PeekBlock(const FileEntry& file, uint64_t offset) {
  return blocks_.Find(BlockKey(file, offset / kBlockBytes));
}

absl::StatusOr<SharedBytes> FileStore::ReadBlock(const FileEntry& file, uint64_t offset) {
  const uint64_t wanted = offset / kBlockBytes;
  std::optional<SharedBytes> found = PeekBlock(file, offset);
  if (found) return *std::move(found);
  const Gate::Pass pass = readers_.Enter(kReadPatience);
  if ((found = PeekBlock(file, offset))) return *std::move(found);
  if (!pass) return absl::UnavailableError("the blob store does not keep up");
  const auto keep = [&](uint64_t index, std::string_view bytes) {
    const SharedBytes block{std::string(bytes)};
    blocks_.Put(BlockKey(file, index), block, bytes.size());
    if (index == wanted) found = block;
    return absl::OkStatus();
  };
  KILN_RETURN_IF_ERROR(ReadBlocks(file, wanted, kBlocksPerRead, /*marks=*/true, keep));
  return *std::move(found);
}

absl::Status FileStore::Stream(FileKind kind, const Digest& digest, const ByteSink& sink) {
  KILN_ASSIGN_OR_RETURN(const FileEntry file, Load(digest));
  if (file.kind != kind) return absl::InvalidArgumentError(digest.Hex() + " is no " + Name(kind));
  return ReadBlocks(file, 0, file.size, /*marks=*/true,
                    [&](uint64_t, std::string_view block) { return sink(block); });
}

absl::StatusOr<SharedBytes> FileStore::Read(FileKind kind, const Digest& digest) {
  return SpoolOnServer(spool_folder_, std::bind_front(&FileStore::Stream, this, kind, digest));
}

absl::Status FileStore::Verify(const Digest& digest, bool marks) {
  KILN_ASSIGN_OR_RETURN(const FileEntry file, Load(digest, /*even_if_damaged=*/marks));
  KILN_RETURN_IF_ERROR(ReadBlocks(file, 0, file.size, marks,
                                  [](uint64_t, std::string_view) { return absl::OkStatus(); }));
  if (!marks || Load(digest).ok()) return absl::OkStatus();
  // It seemed lost to a server that looked for its blobs in the wrong place.
  return database_.Change([&](Sql& sql) {
    sql.Run("UPDATE files SET damaged = 0 WHERE digest = $1 AND blob = $2", digest, file.blob);
  });
}

absl::Status FileStore::ReadBlocks(
    const FileEntry& file, uint64_t first, uint64_t count, bool marks,
    absl::FunctionRef<absl::Status(uint64_t, std::string_view)> take) {
  const uint64_t end = std::min(first + count, file.block_digests.size() / sizeof(Digest));
  std::string read;
  for (uint64_t index = first; index < end; ++index) {
    const uint64_t within = (index - first) % kBlocksPerRead * kBlockBytes;
    if (within == 0) {
      KILN_ASSIGN_OR_RETURN(read, ReadExtents(*blobs_, file.extents, index * kBlockBytes,
                                              kBlocksPerRead * kBlockBytes));
    }
    const std::string_view block =
        std::string_view(read).substr(std::min(within, read.size()), kBlockBytes);
    if (RawDigestOf(block) == file.block_digests.substr(index * sizeof(Digest), sizeof(Digest))) {
      KILN_RETURN_IF_ERROR(take(index, block));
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
    removal.set_files(blobs.size());
    if (!blobs.empty()) removal.set_freed_bytes(removal.freed_bytes() - SweepSegments(sql, blobs));
    return absl::OkStatus();
  }));
  if (!dry_run) RemoveBlobs(blobs);
  return removal;
}

absl::StatusOr<std::vector<std::string>> FileStore::UnownedBlobs() {
  KILN_ASSIGN_OR_RETURN(std::vector<std::string> keys, blobs_->List());
  KILN_ASSIGN_OR_RETURN(const SqlRows rows, database_.Read([](Sql& sql) {
    return sql.Run("SELECT blob FROM files UNION ALL SELECT blob FROM segments");
  }));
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
