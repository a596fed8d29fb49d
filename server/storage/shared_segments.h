#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "plan_format/protocol/messages.h"
#include "server/storage/blob_store.h"
#include "server/storage/database.h"

// A plan's large constants are stored once, each as a blob, for all the plans that have them. The
// plan's own blob is the rest of its file, joined.
namespace kiln {

// A run of a file's bytes, and where it is stored.
struct Extent {
  uint64_t offset = 0;
  uint64_t size = 0;
  std::string blob;
  uint64_t offset_in_blob = 0;
};

// All of the file whose own blob this is, in order.
std::vector<Extent> ListExtents(Sql& sql, const std::string& blob, uint64_t file_size);

// Fewer bytes if a blob is lost or ends too soon.
absl::StatusOr<std::string> ReadExtents(BlobStore& blobs, const std::vector<Extent>& extents,
                                        uint64_t offset, uint64_t size);

// The shared segments of a file that is being added. A file that is no plan has none.
class NewSegments {
 public:
  // `file` must outlive this.
  NewSegments(std::string_view file, const PlanManifest& manifest);

  // Writes those that the store lacks. With `is_repair`, also those that it has damaged.
  absl::Status Write(Database& database, BlobStore& blobs, const std::string& store_id,
                     bool is_repair);
  // Gives what is left for the file's own blob.
  absl::Status WriteRest(const ByteSink& sink) const;
  bool empty() const { return segments_.empty(); }
  std::vector<std::string> WrittenBlobs() const;

  // Enters them as parts of the file with this blob. Returns the blobs that are now of no use.
  absl::StatusOr<std::vector<std::string>> Enter(Sql& sql, const std::string& blob) const;

 private:
  struct Written {
    std::string blob;
    // A damaged one, or empty.
    std::string replaced;
  };

  std::string_view file_;
  std::vector<FileSegment> segments_;
  std::map<Digest, Written> written_;
};

// Forgets the segments that no file has any more, and appends their blobs. Returns how many of the
// removed files' bytes stay, because other plans have them too.
int64_t SweepSegments(Sql& sql, std::vector<std::string>& blobs);

}  // namespace kiln
