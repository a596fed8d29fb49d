// The builder's loops, and the attempts with which an importer finds out whether one can be built.
#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "compiler/graph/builder.h"
#include "compiler/graph/pass_count.h"

namespace kiln {

bool GraphBuilder::MayChangeWithPass(const Size& size) const {
  return open_pass_ && std::ranges::any_of(size.terms(), [&](const Index::Term& term) {
           const Index::Atom& atom = *term.atom;
           return atom.kind == Index::Atom::Kind::kVariable
                      ? tracker_.SourceOf(atom.name).node >= *open_pass_
                      : MayChangeWithPass(atom.operand);
         });
}

NodeId GraphBuilder::Carry(NodeId initial, NodeId pass) {
  return Emit({op::Carried{}, {initial, pass}, type(initial), shape(initial)});
}

NodeId GraphBuilder::AsNextOf(NodeId current, NodeId next) {
  if (IsBounded(next)) return RefuseUnknown("the shape of a value that a loop carries");
  if (type(current) == ValueType::kLong && type(next) == ValueType::kInt) {
    next = Map(ScalarOp::kToLong, {next});
  }
  if (type(current) == type(next) && shape(current) == shape(next)) return next;
  return RefuseUnknown(absl::StrCat("a pass turns a ", Name(type(current)),
                                    ToString(shape(current)), " into a ", Name(type(next)),
                                    ToString(shape(next)), ", so the number of passes"));
}

LoopResults GraphBuilder::Loop(int64_t most_passes, NodeId begins,
                               const std::vector<NodeId>& initial, LoopBody body) {
  std::vector head = {Scalar(0, ValueType::kInt)};
  if (open_pass_) head.push_back(*open_pass_);
  const NodeId pass = Append({op::Pass{most_passes}, head, ValueType::kInt, {}});
  std::vector<NodeId> currents;
  currents.reserve(initial.size());
  for (const NodeId value : initial) currents.push_back(Carry(value, pass));

  const size_t first_check = verdicts_.size();
  const std::optional<NodeId> outer = std::exchange(open_pass_, pass);
  PassValues values;
  Conditionally(begins, [&] { values = body(pass, currents); });
  open_pass_ = outer;
  if (values.next.size() != initial.size()) Fail("a pass must give a value for each that it takes");
  LoopResults results = {std::vector(initial.size(), kPlaceholder),
                         std::vector(values.collected.size(), kPlaceholder), kPlaceholder};
  if (!ok()) return results;

  std::vector<CarriedValue> carried = {
      {pass, Map(ScalarOp::kAdd, {pass, Scalar(1, ValueType::kInt)})}};
  for (size_t i = 0; i < currents.size(); ++i) {
    values.next[i] = AsNextOf(currents[i], values.next[i]);
    if (ElementCount(shape(currents[i])) > 0) carried.push_back({currents[i], values.next[i]});
  }
  // A check has failed if it has in any pass.
  std::vector<CarriedValue> verdicts;
  for (size_t i = first_check; i < verdicts_.size(); ++i) {
    const NodeId so_far = Carry(Integers({0}, {1}), pass);
    verdicts.push_back({so_far, Map(ScalarOp::kOr, {so_far, verdicts_[i]})});
  }
  carried.insert(carried.end(), verdicts.begin(), verdicts.end());

  const NodeId goes_on = values.goes_on.value_or(Scalar(1, ValueType::kBool));
  for (const NodeId condition : {begins, goes_on}) {
    if (type(condition) != ValueType::kBool || rank(condition) != 0) {
      Fail("the condition must be a single bool");
    }
  }
  if (!ok()) return results;
  std::optional<PassCount> count;
  if (SoleValue(node(begins)) == 1) count = CountPasses(graph_, carried, goes_on, most_passes);
  if (count) {
    CountFolding(0, count->steps);
    graph_.nodes_[pass.index].primitive = op::Pass{count->passes};
  } else {
    // In a branch that is not taken, a loop might never end.
    carried.push_back(
        {Carry(guard_ ? Map(ScalarOp::kAnd, {*guard_, begins}) : begins, pass), goes_on});
  }

  std::vector<NodeId> pairs;
  for (const auto [current, next] : carried) pairs.insert(pairs.end(), {current, next});
  const NodeId end = Append({op::LoopEnd{!count}, std::move(pairs), ValueType::kInt, {}});
  const auto final_of = [&](CarriedValue value) {
    return Emit(
        {op::Final{}, {value.current, value.next, end}, type(value.current), shape(value.current)});
  };
  for (size_t i = 0; i < currents.size(); ++i) {
    results.finals[i] = final_of({currents[i], values.next[i]});
  }
  for (size_t i = 0; i < verdicts.size(); ++i) verdicts_[first_check + i] = final_of(verdicts[i]);
  results.is_cut_short =
      count ? Scalar(count->is_cut_short ? 1 : 0, ValueType::kBool) : final_of(carried.back());
  if (values.collected.empty()) return results;
  const NodeId last = final_of(carried[0]);
  if (!ok()) return results;
  const Size made = count ? count->passes : SizesOf(last, "the passes").front();
  for (size_t i = 0; i < values.collected.size(); ++i) {
    const NodeId slice = values.collected[i];
    Shape whole = shape(slice);
    whole.insert(whole.begin(), count ? count->passes : most_passes);
    results.collected[i] = WithSize(
        Emit({op::Collected{}, {slice, pass, end}, type(slice), std::move(whole)}), 0, made);
  }
  return results;
}

absl::Status GraphBuilder::Attempt(absl::FunctionRef<void()> build) {
  if (!ok()) return status_;
  const size_t checks = verdicts_.size();
  const bool was_attempting = std::exchange(is_attempting_, true);
  build();
  is_attempting_ = was_attempting;
  if (ok() || absl::IsResourceExhausted(status_)) return status_;
  verdicts_.resize(checks);
  messages_.resize(checks);
  return TakeError();
}

}  // namespace kiln
