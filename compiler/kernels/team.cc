#include "compiler/kernels/team.h"

#include <bit>

namespace kiln {
namespace {

// How many partial results a thread combines between two barriers.
constexpr int kRadix = 8;

}  // namespace

Team::Team(Stage& stage, bool are_neighbours) : stage_(stage), k_(stage.builder) {
  const int split = stage.tile.split;
  const int64_t rows = stage.work.items_per_group;
  const Index thread = Clamp(k_.Thread(), 0, rows * split - 1);
  const Index own_row = are_neighbours ? thread / split : thread % rows;
  part_ = are_neighbours ? thread % split : thread / rows;
  part_stride_ = are_neighbours ? 1 : rows;
  first_part_ = are_neighbours ? own_row * split : own_row;
  const Index row = stage.group * rows + own_row;
  has_row_ = Condition::Less(k_.Thread(), rows * split) & Condition::Less(row, stage.work.items);
  row_ = Clamp(row, 0, stage.work.items - 1);
}

SharedArray Team::Publish(const Expr& own) {
  const SharedArray parts = k_.Shared(own.type, stage_.scratch_offset, stage_.work.scratch);
  k_.If(has_row_, [&] { k_.Store(parts, PositionOf(part_), own); });
  k_.Barrier();
  return parts;
}

Expr Team::Combine(const Expr& own, Combiner combine, bool is_repeated) {
  int left = stage_.tile.split;
  if (left == 1) return own;
  // Parts that lie in one subgroup meet without memory. Each run of `merged` then holds one value.
  Expr total = own;
  int merged = 1;
  while (std::has_single_bit(static_cast<uint64_t>(part_stride_)) && left % 2 == 0 &&
         2 * part_stride_ * merged <= k_.subgroup_size()) {
    const Expr other = k_.Shuffle(total, static_cast<int>(part_stride_ * merged));
    total = combine(total, other);
    merged *= 2;
    left /= 2;
  }
  // Threads to spare can learn the result only through memory.
  if (left == 1 && k_.threads() == stage_.work.items_per_group * stage_.tile.split) return total;

  const SharedArray parts = Publish(total);
  const auto gather = [&](const Index& first, int count, int stride) {
    Expr sum = k_.Load(parts, PositionOf(first * merged), own.lanes);
    for (int i = 1; i < count; ++i) {
      const Expr term = k_.Load(parts, PositionOf((first + i * stride) * merged), own.lanes);
      sum = combine(sum, term);
    }
    return sum;
  };
  for (; left > kRadix; left /= kRadix) {
    k_.If(has_row_ & Condition::Less(part_, left / kRadix), [&] {
      k_.Store(parts, PositionOf(part_ * merged), gather(part_, kRadix, left / kRadix));
    });
    k_.Barrier();
  }
  total = gather(0, left, 1);
  if (is_repeated) k_.Barrier();
  return total;
}

}  // namespace kiln
