#pragma once

#include <memory>
#include <span>

#include "compiler/kernels/block_layout.h"

// A work group's sums for a block, in registers, and the unit that adds to them. They start as
// zeros. Every thread of the group must reach each call.
namespace kiln {

inline constexpr SharedArray kPanels = {ValueType::kInt};

class Multiplier {
 public:
  virtual ~Multiplier() = default;

  // Adds the product of two panels, which the whole group has written and passed a barrier since.
  // Calls `meanwhile` once, where other work best overlaps with it.
  virtual void Add(const Panel& left, const Panel& right, RightRows form,
                   absl::FunctionRef<void()> meanwhile) = 0;
  // Waits until all but the last `pending` products are finished. Only after 0 may sums be used.
  virtual void Await(int /*pending*/) {}
  // Stores the bits of as many rows of sums as the panel has, from `first_row` on.
  virtual void Spill(const Panel& to, const Index& first_row) = 0;
};

// One whose threads know which sums they hold: some vectors of some rows. That serves an attention.
class RowMultiplier : public Multiplier {
 public:
  virtual int rows() const = 0;
  virtual int vectors() const = 0;
  // Of the block.
  virtual Index RowOf(int row) const = 0;
  virtual Index VectorOf(int vector) const = 0;
  // So many neighbouring threads hold a row between them.
  virtual int sharers() const = 0;

  // The key that must be in that row of a panel of keys, or of values, for a thread's scores to be
  // those of whole vectors.
  virtual Index KeyIn(const Index& panel_row) const = 0;
  // Replaces the sums, and waits for them.
  virtual void Score(const Panel& queries, const Panel& keys,
                     absl::FunctionRef<void()> meanwhile) = 0;
  virtual Expr Scores(int row, int vector) = 0;

  // The variables that hold the thread's part of a row.
  virtual std::vector<Expr> SumsIn(int row) const = 0;
  // Adds the product of weights, row by row as a thread holds their scores, and waits for it.
  virtual void AddWeighted(std::span<const Expr> weights, const Panel& values) = 0;
};

// Each has the block's rows, and so many columns.
std::unique_ptr<RowMultiplier> MakePlainMultiplier(KernelBuilder& k, const BlockLayout& layout,
                                                   int columns);
std::unique_ptr<RowMultiplier> MakePtxMultiplier(KernelBuilder& k, const BlockLayout& layout,
                                                 int columns);
std::unique_ptr<Multiplier> MakeCooperativeMultiplier(KernelBuilder& k, const BlockLayout& layout);

inline std::unique_ptr<RowMultiplier> MakeRowMultiplier(KernelBuilder& k, const BlockLayout& layout,
                                                        int columns) {
  return (IsPtx(layout.block.unit) ? MakePtxMultiplier : MakePlainMultiplier)(k, layout, columns);
}

}  // namespace kiln
