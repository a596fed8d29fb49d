#pragma once

#include <span>

#include "absl/status/status.h"
#include "executor/vk/memory_object.h"
#include "executor/vk/submissions.h"

namespace kiln::vk {

// Moves bytes between the host and Kiln's own objects: directly where the host sees them, and else
// through a staging buffer. Each call waits for all earlier work, and for its own.
class Transfers {
 public:
  // Both must outlive it.
  Transfers(const Connection& connection, Submissions& submissions)
      : connection_(connection), submissions_(submissions), allocator_(connection) {}

  // Comes first, with all the objects. Null ones are the app's.
  absl::Status Prepare(std::span<const MemoryObject::Shared> objects);

  absl::Status Write(const MemoryObject& object, const Region& region, const void* bytes);
  absl::Status Read(const MemoryObject& object, const Region& region, void* bytes);
  absl::Status Fill(const MemoryObject& object, const Region& region, uint8_t byte);

 private:
  // Bytes of a region that fit in the staging buffer. Those of a texture start a row.
  struct Piece {
    uint64_t start, size;
  };
  enum class Direction : uint8_t { kToDevice, kToHost };

  absl::Status ForEachPiece(const MemoryObject& object, const Region& region,
                            absl::FunctionRef<absl::Status(const Piece&)> visit) const;
  absl::Status Copy(const MemoryObject& object, const Region& region, const Piece& piece,
                    Direction direction);

  const Connection& connection_;
  Submissions& submissions_;
  Allocator allocator_;
  MemoryObject::Shared staging_;
};

}  // namespace kiln::vk
