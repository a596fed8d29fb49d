#include "compiler/kernels/evaluator.h"

#include <algorithm>
#include <span>

#include "compiler/partition/node_traits.h"

namespace kiln {
namespace {

// Clamps an innermost coordinate without losing the fact that a vector starts at a multiple of 4.
Index ClampStart(const Index& start, int64_t extent, int lanes) {
  return Clamp(start / lanes, 0, (extent - 1) / lanes) * lanes;
}

}  // namespace

Coordinates Untransposed(const Coordinates& at, const Ints& permutation) {
  Coordinates source(at.size());
  for (size_t axis = 0; axis < at.size(); ++axis) source[permutation[axis]] = at[axis];
  return source;
}

Place Reshaped(const Place& place, const Shape& from, const Shape& to) {
  const bool keeps_rows = !from.empty() && !to.empty() && from.back() == to.back();
  if (!keeps_rows) return {Unflatten(Flatten(place.at, from), to), place.is_vector};
  const Index row = Flatten(std::span(place.at).first(from.size() - 1), from);
  Place result = {Unflatten(row, std::span(to).first(to.size() - 1)), place.is_vector};
  result.at.push_back(place.at.back());
  return result;
}

// Returns the key under which the value is remembered.
uint64_t Evaluator::Normalise(NodeId id, Place& place) const {
  const Shape& shape = graph_[id].shape;
  place.is_vector = place.is_vector && HasVectors(shape);
  uint64_t key = MixHash(MixHash(salt_, id.index), place.lanes());
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) place.at[axis] = 0;
    key = MixHash(key, place.at[axis].Hash());
  }
  return key;
}

Expr Evaluator::Value(NodeId id, Place place) {
  if (const auto given = given_.find(id); given != given_.end()) return given->second;
  const Node& node = graph_[id];
  if (const std::optional<double> value = SoleValue(node))
    return builder_.Literal(*value, node.type);
  return builder_.Remember(Normalise(id, place), [&] { return Compute(id, place); });
}

void Evaluator::Bind(NodeId anchor, Place place, const Expr& value) {
  builder_.Remember(Normalise(anchor, place), [&] { return value; });
}

Expr Evaluator::ValueGiven(NodeId id, Place place, std::map<NodeId, Expr> given) {
  given_ = std::move(given);
  Expr value = Value(id, std::move(place));
  given_.clear();
  return value;
}

// Loads always happen, at the nearest place inside, and a select follows. No branch stands between
// a kernel's loads, so they overlap.
Expr Evaluator::ValueOr(NodeId id, Place place, double fill) {
  const Node& node = graph_[id];
  Condition inside;
  for (int axis = 0; axis + 1 < node.rank(); ++axis) {
    inside = inside & Condition::Within(place.at[axis], node.shape[axis]);
    place.at[axis] = Clamp(place.at[axis], 0, node.shape[axis] - 1);
  }
  Expr outside = builder_.Literal(fill, node.type);
  if (inside.never()) return outside;
  return builder_.Select(inside, Value(id, std::move(place)), outside);
}

Expr Evaluator::Compute(NodeId id, const Place& place) {
  if (const auto read = fusion_.reads.find(id); read != fusion_.reads.end()) {
    return slots_.Load(read->second, place);
  }
  const Node& node = graph_[id];
  if (Applies(node, {ScalarOp::kToInt}) && Applies(graph_[node.operands[0]], {ScalarOp::kRound}) &&
      !fusion_.reads.contains(node.operands[0])) {
    return builder_.RoundToInt(Value(graph_[node.operands[0]].operands[0], place));
  }
  if (const auto* map = node.As<op::Map>()) {
    std::vector<Expr> operands;
    operands.reserve(node.operands.size());
    for (const NodeId operand : node.operands) operands.push_back(Value(operand, place));
    return builder_.Apply(map->op, operands);
  }
  if (node.Is<op::Dequantize>()) return ComputeDequantize(node, place);
  if (node.Is<op::Search>()) return ComputeSearch(node, place);
  if (LooksUpElements(graph_, node)) return LookUp(node, place);
  if (place.is_vector && !ReadsVectors(id)) {
    std::array<Expr, kLanes> lanes;
    for (int lane = 0; lane < kLanes; ++lane) lanes[lane] = Value(id, place.Lane(lane, node.shape));
    return builder_.Pack(lanes);
  }
  if (node.Is<op::Slice>()) return ComputeSlice(node, place);
  if (node.Is<op::Concat>()) return ComputeConcat(id, place);
  if (node.Is<op::Gather>()) return ComputeGather(node, place);
  const NodeId operand = node.operands[0];
  if (node.Is<op::Reshape>()) {
    return Value(operand, Reshaped(place, node.shape, graph_[operand].shape));
  }
  // Anchors are bound before anything asks for them, so only a Transpose is left.
  const Ints& permutation = std::get<op::Transpose>(node.primitive).permutation;
  return Value(operand, {Untransposed(place.at, permutation), place.is_vector});
}

// Whether a vector of the view comes from one vector, or one scalar, of an operand.
bool Evaluator::ReadsVectors(NodeId id) const {
  const Node& node = graph_[id];
  const Node& operand = graph_[node.operands[0]];
  if (const auto* gather = node.As<op::Gather>()) return gather->axis + 1 < operand.rank();
  if (const auto* slice = node.As<op::Slice>()) {
    const int64_t start = slice->start.back();
    const bool ends_cleanly =
        operand.shape.back() % kLanes == 0 || start + node.shape.back() <= operand.shape.back();
    return slice->step.back() == 0 ||
           (slice->step.back() == 1 && start % kLanes == 0 && ends_cleanly);
  }
  for (int i = 0; i < std::ssize(node.operands); ++i) {
    if (!KeepsVectors(graph_, {id, i})) return false;
  }
  return true;
}

Expr Evaluator::ComputeDequantize(const Node& node, const Place& place) {
  Expr value = Value(node.operands[0], place);
  for (const auto& [op, parameter] :
       {std::pair(ScalarOp::kSub, node.operands[2]), std::pair(ScalarOp::kMul, node.operands[1])}) {
    if (SoleValue(graph_[parameter]) == (op == ScalarOp::kMul ? 1 : 0)) continue;
    value = builder_.Apply(op, {value, BlockParameter(parameter, node, place)});
  }
  return value;
}

Expr Evaluator::BlockParameter(NodeId parameter, const Node& node, const Place& place) {
  const Ints& block = std::get<op::Dequantize>(node.primitive).block;
  if (place.is_vector && HasVectors(graph_[parameter].shape) && block.back() > 1 &&
      block.back() % kLanes != 0) {
    std::array<Expr, kLanes> lanes;
    for (int lane = 0; lane < kLanes; ++lane) {
      lanes[lane] = BlockParameter(parameter, node, place.Lane(lane, node.shape));
    }
    return builder_.Pack(lanes);
  }
  Place source = {place.at, place.is_vector && block.back() == 1};
  for (int axis = 0; axis < node.rank(); ++axis) source.at[axis] = place.at[axis] / block[axis];
  return Value(parameter, source);
}

Expr Evaluator::ComputeSlice(const Node& node, const Place& place) {
  const auto& slice = std::get<op::Slice>(node.primitive);
  const NodeId operand = node.operands[0];
  if (place.at.empty()) return Value(operand, place);
  Place source = {place.at, place.is_vector && slice.step.back() == 1};
  for (int axis = 0; axis < node.rank(); ++axis) {
    source.at[axis] = place.at[axis] * slice.step[axis] + slice.start[axis];
  }
  const int64_t width = graph_[operand].shape.back();
  const Condition inside = Condition::Within(source.at.back(), width);
  Expr outside = builder_.Literal(slice.fill, node.type);
  if (inside.never()) return outside;
  source.at.back() = ClampStart(source.at.back(), width, source.lanes());
  return builder_.Select(inside, ValueOr(operand, source, slice.fill), outside);
}

Expr Evaluator::ComputeConcat(NodeId id, const Place& place) {
  const Node& node = graph_[id];
  const int axis = std::get<op::Concat>(node.primitive).axis;
  const int lanes = axis + 1 == node.rank() ? place.lanes() : 1;
  Expr result = builder_.Variable(builder_.Literal(0, node.type), place.lanes());
  Index position = place.at[axis];
  for (const NodeId part : node.operands) {
    const int64_t extent = graph_[part].shape[axis];
    builder_.If(Condition::Within(position, extent), [&] {
      Place source = place;
      source.at[axis] = ClampStart(position, extent, lanes);
      builder_.Assign(result, Value(part, source));
    });
    position = position - extent;
  }
  return result;
}

Expr Evaluator::ComputeGather(const Node& node, const Place& place) {
  const int axis = std::get<op::Gather>(node.primitive).axis;
  const NodeId data = node.operands[0];
  const NodeId indices = node.operands[1];
  const auto first = place.at.begin() + axis;
  const auto end = first + graph_[indices].rank();
  const Index chosen = KernelBuilder::ToIndex(Value(indices, {Coordinates(first, end)}));
  Place source = {Coordinates(place.at.begin(), first), place.is_vector};
  source.at.push_back(Clamp(chosen, 0, graph_[data].shape[axis] - 1));
  source.at.insert(source.at.end(), end, place.at.end());
  return Value(data, source);
}

Expr Evaluator::LookUp(const Node& node, const Place& place) {
  const NodeId table = node.operands[0];
  const Expr positions = Value(node.operands[1], place);
  std::array<Expr, kLanes> lanes;
  for (int lane = 0; lane < place.lanes(); ++lane) {
    const Index position = KernelBuilder::ToIndex(KernelBuilder::Lane(positions, lane));
    lanes[lane] = Value(table, {{Clamp(position, 0, graph_[table].shape[0] - 1)}});
  }
  return place.is_vector ? builder_.Pack(lanes) : lanes[0];
}

// The steps of SearchProgress. The lanes share one loop, so that their loads overlap.
Expr Evaluator::ComputeSearch(const Node& node, const Place& place) {
  using enum ScalarOp;
  KernelBuilder& k = builder_;
  const auto number = [&](int64_t value) {
    return k.Literal(static_cast<double>(value), ValueType::kInt);
  };
  const NodeId sorted = node.operands[0];
  const int64_t length = graph_[sorted].shape.back();
  const int64_t steps = TermsOf(graph_, node);
  const Expr query = Value(node.operands[1], place);
  const Expr count = k.Variable(number(0), place.lanes());
  const Expr is_found = k.Variable(k.Literal(0, ValueType::kBool), place.lanes());
  const auto take_step = [&](const Index& taken) {
    const Expr step = k.Apply(kShiftRight, {number(int64_t{1} << (steps - 1)), k.FromIndex(taken)});
    const Expr more = k.Apply(kMin, {k.Apply(kAdd, {count, step}), number(length)});
    std::array<Expr, kLanes> lanes;
    for (int lane = 0; lane < place.lanes(); ++lane) {
      Place source = {place.at};
      const Index end = KernelBuilder::ToIndex(KernelBuilder::Lane(more, lane));
      source.at.back() = Clamp(end - 1, 0, length - 1);
      lanes[lane] = Value(sorted, source);
    }
    const Expr value = place.is_vector ? k.Pack(lanes) : lanes[0];
    const Expr is_passed = k.Apply(kLessEqual, {value, query});
    k.Assign(count, k.Apply(kSelect, {is_passed, more, count}));
    k.Assign(is_found, k.Apply(kSelect, {is_passed, k.Apply(kEqual, {value, query}), is_found}));
  };
  k.For(steps, take_step, 1);
  if (!node.As<op::Search>()->is_exact) return count;
  return k.Apply(kSelect, {is_found, k.Apply(kSub, {count, number(1)}), number(kNotFound)});
}

}  // namespace kiln
