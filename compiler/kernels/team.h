#pragma once

#include "absl/functional/function_ref.h"
#include "compiler/kernels/stage.h"

namespace kiln {

// The `tile.split` threads that share one row, as one of them sees them.
class Team {
 public:
  using Combiner = absl::FunctionRef<Expr(const Expr&, const Expr&)>;

  // Neighbouring threads are of one team if `are_neighbours`, and else of neighbouring rows.
  Team(Stage& stage, bool are_neighbours);

  // A group may have threads to spare.
  const Condition& has_row() const { return has_row_; }
  const Index& row() const { return row_; }
  // Which of the team's threads this is.
  const Index& part() const { return part_; }

  // Puts every thread's value into shared memory, at PositionOf its part.
  SharedArray Publish(const Expr& own);
  Index PositionOf(const Index& part) const { return first_part_ + part * part_stride_; }

  // Gives every thread the combination of all their values. If `is_repeated`, the memory is free
  // for the next call afterwards.
  Expr Combine(const Expr& own, Combiner combine, bool is_repeated);

 private:
  Stage& stage_;
  KernelBuilder& k_;
  Condition has_row_;
  Index row_;
  Index part_;
  Index first_part_;
  int64_t part_stride_ = 1;
};

}  // namespace kiln
