#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "compiler/graph/builder.h"

// Loops and branches, as both formats have them. A branch that depends on data is a select.
namespace kiln {

// Of a loop that stays one, and of one that is unrolled.
inline constexpr int64_t kMaxPasses = int64_t{1} << 16;
inline constexpr int64_t kMaxUnrolledPasses = 4096;

// Fails if the passes are too many to unroll, and returns whether the builder is free of errors.
bool CheckPasses(GraphBuilder& b, int64_t passes);

// Asked before each pass of a loop that is being unrolled: whether there is one. It gets the number
// of the pass, the bool scalar that says so, and whether all that the passes have given is
// constant.
using PassGate = absl::FunctionRef<bool(int64_t pass, NodeId condition, bool is_constant)>;

// Builds a loop in the best way that it allows. It is unrolled if it has a few passes or folds into
// constants. Otherwise it is rolled, unless its passes differ, as where their number decides a
// shape. Each function starts afresh when it is called, and the last call counts.
void UnrollOrRoll(GraphBuilder& b, absl::FunctionRef<void(PassGate)> unroll,
                  absl::FunctionRef<void()> roll);

// GraphBuilder::Loop for a model's loop. `trips` is an integer scalar that also ends it. A value
// that the body hands on untouched is not carried, so weights and shapes stay constants. A run
// fails if it would make more than kMaxPasses.
LoopResults RollLoop(GraphBuilder& b, std::optional<NodeId> trips, NodeId begins,
                     const std::vector<NodeId>& initial, GraphBuilder::LoopBody body);

// One of two branches' results, which must have one shape.
NodeId SelectBranch(GraphBuilder& b, NodeId condition, NodeId if_true, NodeId if_false);
NodeId FailForUnlikeBranches(GraphBuilder& b);

}  // namespace kiln
