#pragma once

#include <mutex>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

#include "compiler/partition/partition.h"

namespace kiln {

// A partition's constants as a plan stores them: padded, narrowed and hashed. Each is made once,
// when it is first wanted. Thread-safe.
class PackedConstants {
 public:
  struct Packed {
    // Valid as long as this object.
    std::string_view bytes;
    Digest digest;
  };

  explicit PackedConstants(const Partition& partition)
      : partition_(partition), entries_(partition.slots.size()) {}

  const Packed& Get(SlotId id) const;

  // Hashing a model's weights takes as long as choosing its kernels. So another thread works
  // through them, from the last, until the result is destroyed.
  std::jthread PackAhead() const;

 private:
  struct Entry {
    std::once_flag made;
    Packed packed;
    // Empty if the graph's tensor serves as it is.
    std::string storage;
  };

  const Partition& partition_;
  mutable std::vector<Entry> entries_;
};

}  // namespace kiln
