#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "plan_format/plan/plan.h"

namespace kiln {

// A run's place among the operations of a verified entry point, as its loops repeat them. It
// allocates nothing after it is made.
class LaunchOrder {
 public:
  struct Range {
    size_t first, end;
  };

  // It starts as a run that has ended.
  LaunchOrder(size_t operations, std::vector<Loop> loops);

  void Restart();
  void End();
  bool has_ended() const { return next_ == operations_ && open_.empty(); }

  // The condition on which the way on depends, if any. Answer then says whether it holds.
  std::optional<Region> Question() const;
  void Answer(bool holds);

  // The next operations that lie in a row, at most `most`. None after the end or at a question.
  Range Take(size_t most);

 private:
  struct OpenLoop {
    size_t index;
    uint32_t passes_begun = 0;
  };

  // Goes in and out of loops, up to the next operation, a question or the end.
  void Settle();
  void BeginPass();
  void LeaveLoop();

  const size_t operations_;
  const std::vector<Loop> loops_;
  // The outermost first.
  std::vector<OpenLoop> open_;
  size_t next_;
  size_t next_loop_ = 0;
  // Whether the innermost open loop waits for an answer before a pass.
  bool is_asking_ = false;
};

}  // namespace kiln
