// The builder's checks. They are ordinary nodes, so kernels need nothing special to fail a run.
#include <set>
#include <utility>

#include "absl/strings/str_cat.h"
#include "compiler/graph/builder.h"

namespace kiln {

NodeId GraphBuilder::Any(NodeId condition) {
  // One work group reduces a row, so a long one is cut into several.
  constexpr int64_t kLongestRow = 1 << 14;
  NodeId flags = Reshape(Map(ScalarOp::kToInt, {condition}), {-1});
  if (const int64_t count = extent(flags, 0); count > kLongestRow) {
    const int64_t rows = (count - 1) / kLongestRow + 1;
    const NodeId padded = Slice(flags, {0}, {1}, {rows * kLongestRow});
    flags = Reshape(Reduce(ScalarOp::kMax, Reshape(padded, {rows, kLongestRow}), {1}), {rows});
  }
  return Reduce(ScalarOp::kMax, flags, {0});
}

void GraphBuilder::FailRunIf(NodeId condition, const std::string& message) {
  if (!ok() || ElementCount(node(condition).shape) == 0) return;
  const Ints axes = AxisRange(0, rank(condition));
  NodeId verdict = Any(AtBounds(Masked(condition, axes, 0)));
  if (const std::optional<double> known = SoleValue(node(verdict))) {
    if (*known == 0) return;
    if (!guard_) Fail(message);
  }
  if (guard_) verdict = Map(ScalarOp::kAnd, {verdict, Map(ScalarOp::kToInt, {*guard_})});
  verdicts_.push_back(verdict);
  messages_.push_back(origin_.empty() ? message : absl::StrCat(origin_, ": ", message));
}

void GraphBuilder::Conditionally(NodeId condition, absl::FunctionRef<void()> build) {
  const std::optional<NodeId> outer = guard_;
  guard_ = outer ? Map(ScalarOp::kAnd, {*outer, condition}) : condition;
  build();
  guard_ = outer;
}

// Layers repeat each other's checks, and only the first that fails is reported.
void GraphBuilder::AdoptChecks(GraphChecks checks) {
  const Node all = node(checks.failed);
  if (all.Is<op::Concat>() && all.operands.size() == checks.messages.size()) {
    std::set<NodeId> seen;
    std::vector<NodeId> verdicts;
    std::vector<std::string> messages;
    for (size_t i = 0; i < all.operands.size(); ++i) {
      if (!seen.insert(all.operands[i]).second) continue;
      verdicts.push_back(all.operands[i]);
      messages.push_back(checks.messages[i]);
    }
    if (seen.size() < all.operands.size()) checks = {Concat(verdicts, 0), std::move(messages)};
  }
  graph_.checks_ = std::move(checks);
}

// A run that fails leaves the states as they were, except for caches.
void GraphBuilder::GatherChecks() {
  if (verdicts_.empty()) return;
  SetOrigin("");
  const NodeId failed = Concat(verdicts_, 0);
  const NodeId any = Map(ScalarOp::kToBool, {Reshape(Reduce(ScalarOp::kMax, failed, {0}), {})});
  for (StateUpdate& state : graph_.states_) {
    if (state.next == state.current || CacheOf(node(state.current)) != nullptr) continue;
    state.next = Map(ScalarOp::kSelect, {any, state.current, state.next});
  }
  AdoptChecks({failed, std::move(messages_)});
}

}  // namespace kiln
