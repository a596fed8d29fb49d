#pragma once

#include <atomic>
#include <deque>
#include <mutex>
#include <stop_token>
#include <string>

#include "compiler/partition/partition.h"
#include "plan_format/support/byte_sink.h"

namespace kiln {

// A plan's head has the digests of the constants that follow it, so each is packed twice unless it
// is kept. This bounds what all the partitions of a model keep.
class KeptBytes {
 public:
  bool TryToAdd(int64_t bytes);

 private:
  std::atomic<int64_t> kept_ = 0;
};

// A constant as a plan stores it: in row-major order, padded and narrowed. Thread-safe.
class PackedConstant {
 public:
  PackedConstant(const Slot& slot, const Node& node, KeptBytes& kept)
      : slot_(slot), node_(node), kept_(kept) {}

  // Computed when it is first wanted.
  const Digest& digest() const;
  absl::Status Write(const ByteSink& sink) const;

 private:
  const Slot& slot_;
  const Node& node_;
  KeptBytes& kept_;
  mutable std::once_flag hashed_;
  mutable Digest digest_;
  // Empty unless it is kept.
  mutable std::string bytes_;
};

// Those of one partition.
class PackedConstants {
 public:
  PackedConstants(const Partition& partition, KeptBytes& kept);

  const PackedConstant& operator[](SlotId id) const { return by_slot_[id.index]; }

  // Computes their digests, from the last, until it is asked to stop.
  void HashAll(const std::stop_token& stop) const;

 private:
  const Partition& partition_;
  std::deque<PackedConstant> by_slot_;
};

}  // namespace kiln
