#include "server/storage/shared_segments.h"

#include <algorithm>

#include "plan_format/support/environment.h"
#include "plan_format/support/status_macros.h"
#include "server/storage/blob_key.h"

namespace kiln {
namespace {

// A smaller one is not worth a request to S3 and two rows.
constexpr uint64_t kLeastSharedBytes = 256 << 10;

// Empty if there is none.
std::string BlobOfSegment(Sql& sql, const Digest& segment) {
  const auto row = sql.Row("SELECT blob FROM segments WHERE digest = $1", segment);
  return row ? row->Text(0) : "";
}

absl::StatusOr<bool> BlobHolds(BlobStore& blobs, const std::string& blob, std::string_view bytes) {
  constexpr uint64_t kStep = 4 << 20;
  for (uint64_t offset = 0; offset < bytes.size(); offset += kStep) {
    KILN_ASSIGN_OR_RETURN(const std::string stored,
                          ReadExtents(blobs, {{0, bytes.size(), blob}}, offset, kStep));
    if (stored != bytes.substr(offset, kStep)) return false;
  }
  return true;
}

}  // namespace

std::vector<Extent> ListExtents(Sql& sql, const std::string& blob, uint64_t file_size) {
  std::vector<Extent> extents;
  uint64_t offset = 0;
  uint64_t own_bytes = 0;
  const auto add_own_up_to = [&](uint64_t end) {
    if (end <= offset) return;
    extents.push_back({offset, end - offset, blob, own_bytes});
    own_bytes += end - offset;
  };
  for (const SqlRow& row :
       sql.Run("SELECT start, p.size, s.blob FROM plan_segments p JOIN segments s "
               "ON digest = segment WHERE p.blob = $1 ORDER BY start",
               blob)) {
    const Extent shared = {static_cast<uint64_t>(row.Integer(0)),
                           static_cast<uint64_t>(row.Integer(1)), row.Text(2)};
    add_own_up_to(shared.offset);
    extents.push_back(shared);
    offset = shared.offset + shared.size;
  }
  add_own_up_to(file_size);
  return extents;
}

absl::StatusOr<std::string> ReadExtents(BlobStore& blobs, const std::vector<Extent>& extents,
                                        uint64_t offset, uint64_t size) {
  std::string bytes;
  for (const Extent& extent : extents) {
    const uint64_t first = std::max(offset, extent.offset);
    const uint64_t end = std::min(offset + size, extent.offset + extent.size);
    if (first >= end) continue;
    const absl::StatusOr<std::string> piece =
        blobs.Read(extent.blob, extent.offset_in_blob + first - extent.offset, end - first);
    if (absl::IsNotFound(piece.status())) break;
    KILN_RETURN_IF_ERROR(piece.status());
    bytes += *piece;
    if (piece->size() < end - first) break;
  }
  return bytes;
}

NewSegments::NewSegments(std::string_view file, const PlanManifest& manifest) : file_(file) {
  for (const FileSegment& segment : manifest.segments) {
    const bool is_head = segment.offset == 0;
    if (!is_head && segment.size >= kLeastSharedBytes) segments_.push_back(segment);
  }
}

absl::Status NewSegments::Write(Database& database, BlobStore& blobs, const std::string& store_id,
                                bool is_repair) {
  for (const FileSegment& segment : segments_) {
    if (written_.contains(segment.digest)) continue;
    const std::string_view bytes = file_.substr(segment.offset, segment.size);
    KILN_ASSIGN_OR_RETURN(const std::string stored, database.Read([&](Sql& sql) {
      return BlobOfSegment(sql, segment.digest);
    }));
    bool is_sound = !stored.empty();
    if (is_sound && is_repair) {
      KILN_ASSIGN_OR_RETURN(is_sound, BlobHolds(blobs, stored, bytes));
    }
    if (is_sound) continue;
    const std::string blob =
        BlobKey{segment.digest, store_id, WallTime(), /*is_segment=*/true}.NewText();
    KILN_RETURN_IF_ERROR(blobs.Put(blob, bytes));
    written_[segment.digest] = {blob, stored};
  }
  return absl::OkStatus();
}

absl::Status NewSegments::WriteRest(const ByteSink& sink) const {
  uint64_t offset = 0;
  for (const FileSegment& segment : segments_) {
    KILN_RETURN_IF_ERROR(sink(file_.substr(offset, segment.offset - offset)));
    offset = segment.offset + segment.size;
  }
  return sink(file_.substr(offset));
}

std::vector<std::string> NewSegments::WrittenBlobs() const {
  std::vector<std::string> blobs;
  blobs.reserve(written_.size());
  for (const auto& [digest, written] : written_) blobs.push_back(written.blob);
  return blobs;
}

absl::StatusOr<std::vector<std::string>> NewSegments::Enter(Sql& sql,
                                                            const std::string& blob) const {
  std::vector<std::string> unused;
  for (const auto& [digest, written] : written_) {
    const std::string stored = BlobOfSegment(sql, digest);
    if (!stored.empty() && stored != written.replaced) {
      // Another plan has brought it meanwhile.
      unused.push_back(written.blob);
      continue;
    }
    if (!stored.empty()) unused.push_back(stored);
    sql.Run("INSERT INTO segments VALUES ($1, $2) ON CONFLICT (digest) DO UPDATE SET blob = $2",
            digest, written.blob);
  }
  for (const auto& [offset, size, digest] : segments_) {
    if (BlobOfSegment(sql, digest).empty())
      return absl::UnavailableError("weights were evicted while their plan was stored; try again");
    sql.Run("INSERT INTO plan_segments VALUES ($1, $2, $3, $4)", blob, offset, size, digest);
  }
  return unused;
}

int64_t SweepSegments(Sql& sql, std::vector<std::string>& blobs) {
  int64_t staying = 0;
  std::map<std::string, int64_t> sizes;
  for (const SqlRow& row : sql.Run("DELETE FROM plan_segments WHERE blob NOT IN "
                                   "(SELECT blob FROM files) RETURNING segment, size")) {
    sizes[row.Text(0)] = row.Integer(1);
    staying += row.Integer(1);
  }
  for (const auto& [segment, size] : sizes) {
    const auto row = sql.Row(
        "DELETE FROM segments WHERE digest = $1 AND NOT EXISTS "
        "(SELECT 1 FROM plan_segments WHERE segment = $1) RETURNING blob",
        segment);
    if (!row) continue;
    blobs.push_back(row->Text(0));
    staying -= size;
  }
  return staying;
}

}  // namespace kiln
