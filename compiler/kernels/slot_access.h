#pragma once

#include <map>
#include <vector>

#include "compiler/codegen/kernel_builder.h"
#include "compiler/kernels/place.h"
#include "compiler/partition/partition.h"

namespace kiln {

// The seam between kernels and storage: it knows how a slot is laid out, and whether it lies in
// device memory or, for a chain, in shared memory. Only the factors of products are read past it.
class SlotAccess {
 public:
  SlotAccess(const Partition& partition, KernelBuilder& builder)
      : partition_(partition), builder_(builder) {}

  // From now on, loads and stores of the slot use a copy of `box` in shared memory.
  void Share(SlotId slot, const Box& box, const SharedArray& array);
  void StopSharing() { shared_.clear(); }

  Expr Load(SlotId id, const Place& place);
  // For ByteOrder::kByWords: the word that has the code of each lane.
  Expr LoadWordsAt(SlotId id, const Place& place);
  // To device memory. Lanes past the end are left out of a dense slot, and zero in a port's
  // padding.
  void Store(SlotId id, const Place& place, const Expr& value);
  // Does nothing unless the slot is shared.
  void StoreShared(SlotId slot, const Place& place, const Expr& value);

  const Partition& partition() const { return partition_; }
  // The number of the slot's tensor argument.
  int ArgumentFor(SlotId slot);
  // The slot of each of the kernel's tensor arguments.
  const std::vector<SlotId>& arguments() const { return arguments_; }

 private:
  struct SharedCopy {
    Box box;
    SharedArray array;

    Index PositionOf(const Place& place) const;
  };

  Expr LoadShared(const SharedCopy& copy, const Place& place);
  Expr LaneAt(const Expr& vector, const Index& element);
  Expr WithZeroPadding(const Expr& value, const Place& place, const Shape& shape);

  const Partition& partition_;
  KernelBuilder& builder_;
  std::vector<SlotId> arguments_;
  std::map<SlotId, SharedCopy> shared_;
};

}  // namespace kiln
