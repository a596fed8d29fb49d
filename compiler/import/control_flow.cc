#include "compiler/import/control_flow.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "compiler/lowering/math.h"
#include "compiler/lowering/recurrence.h"

namespace kiln {
namespace {

// The elements set aside for a result of each pass, where only kMaxPasses bounds those.
constexpr int64_t kMostCollectedAtLimit = 64 * kMaxPasses;

// Fails if the condition depends on data.
bool IsKnownToGoOn(GraphBuilder& b, NodeId condition) {
  const Ints known = b.ConstantInts(condition, "the condition");
  return b.ok() && known[0] != 0;
}

// Carries the values that `changes` marks. If the body changes another, it marks that and fails.
LoopResults CarryMarked(GraphBuilder& b, int64_t most_passes, NodeId begins,
                        const std::vector<NodeId>& initial, std::vector<bool>& changes,
                        GraphBuilder::LoopBody body) {
  std::vector<size_t> marked;
  std::vector<NodeId> starts;
  for (size_t i = 0; i < initial.size(); ++i) {
    if (!changes[i]) continue;
    marked.push_back(i);
    starts.push_back(initial[i]);
  }
  const auto among_others = [&](const std::vector<NodeId>& carried) {
    std::vector<NodeId> all = initial;
    for (size_t i = 0; i < marked.size(); ++i) all[marked[i]] = carried[i];
    return all;
  };
  LoopResults results =
      b.Loop(most_passes, begins, starts, [&](NodeId pass, const std::vector<NodeId>& carried) {
        PassValues values = body(pass, among_others(carried));
        const std::vector<NodeId> next = std::exchange(values.next, {});
        if (next.size() != initial.size()) b.Fail("the body must give a value for each input");
        if (!b.ok()) return values;
        for (size_t i = 0; i < next.size(); ++i) {
          if (changes[i]) {
            values.next.push_back(next[i]);
          } else if (next[i] != initial[i]) {
            changes[i] = true;
            b.Fail("the body changes a value that is not carried");
          }
        }
        return values;
      });
  results.finals = among_others(results.finals);
  return results;
}

}  // namespace

bool CheckPasses(GraphBuilder& b, int64_t passes) {
  if (passes > kMaxUnrolledPasses) {
    b.Fail(absl::StrCat("the loop must be unrolled, and is over the limit of ", kMaxUnrolledPasses,
                        " passes"),
           absl::StatusCode::kResourceExhausted);
  }
  return b.ok();
}

void UnrollOrRoll(GraphBuilder& b, absl::FunctionRef<void(PassGate)> unroll,
                  absl::FunctionRef<void()> roll) {
  const auto while_short = [&](int64_t pass, NodeId condition, bool is_constant) {
    if (!IsKnownToGoOn(b, condition)) return false;
    if (pass >= (is_constant ? kMaxUnrolledPasses : kFewPasses)) b.Fail("the loop is long");
    return b.ok();
  };
  if (b.Attempt([&] { unroll(while_short); }).ok()) return;
  const absl::Status rolled = b.Attempt(roll);
  if (rolled.ok() || !b.ok()) return;
  unroll([&](int64_t pass, NodeId condition, bool /*is_constant*/) {
    if (!b.IsConstant(condition)) b.Restore(rolled);
    return IsKnownToGoOn(b, condition) && CheckPasses(b, pass + 1);
  });
}

LoopResults RollLoop(GraphBuilder& b, std::optional<NodeId> trips, NodeId begins,
                     const std::vector<NodeId>& initial, GraphBuilder::LoopBody body) {
  const std::optional<double> known_trips = trips ? SoleValue(b.node(*trips)) : std::nullopt;
  const bool is_bounded = known_trips && *known_trips >= 1 && *known_trips <= kMaxPasses;
  const int64_t most_passes = is_bounded ? static_cast<int64_t>(*known_trips) : kMaxPasses;
  if (is_bounded) trips.reset();
  if (trips) begins = b.Map(ScalarOp::kAnd, {begins, Greater(b, *trips, 0)});
  const auto counted_body = [&](NodeId pass, const std::vector<NodeId>& carried) {
    PassValues values = body(pass, carried);
    if (!trips) return values;
    const NodeId has_more = Greater(b, *trips, Add(b, pass, 1));
    values.goes_on = values.goes_on ? b.Map(ScalarOp::kAnd, {*values.goes_on, has_more}) : has_more;
    return values;
  };

  LoopResults results;
  std::vector<bool> changes(initial.size());
  std::vector<bool> assumed;
  absl::Status status;
  do {
    assumed = changes;
    status = b.Attempt(
        [&] { results = CarryMarked(b, most_passes, begins, initial, changes, counted_body); });
  } while (changes != assumed);
  b.Restore(status);
  if (is_bounded || !b.ok()) return results;

  const std::string message = absl::StrCat("the loop is over the limit of ", kMaxPasses, " passes");
  if (SoleValue(b.node(results.is_cut_short)) == 1) {
    b.Fail(message, absl::StatusCode::kResourceExhausted);
  }
  b.FailRunIf(results.is_cut_short, message);
  for (const NodeId all : results.collected) {
    if (!b.IsBounded(all) || ElementCount(b.shape(all)) <= kMostCollectedAtLimit) continue;
    b.RefuseUnknown("the trip count of a loop with so large a result of each pass");
  }
  return results;
}

NodeId SelectBranch(GraphBuilder& b, NodeId condition, NodeId if_true, NodeId if_false) {
  if (b.shape(if_true) != b.shape(if_false)) return FailForUnlikeBranches(b);
  return b.Map(ScalarOp::kSelect, {condition, if_true, if_false});
}

NodeId FailForUnlikeBranches(GraphBuilder& b) {
  return b.Fail("the shapes of the branches differ, so the condition must be known when compiling",
                absl::StatusCode::kUnimplemented);
}

}  // namespace kiln
