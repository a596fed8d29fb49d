// The builder's bounded values, their sizes, and the ports that carry those.
#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "compiler/graph/builder.h"
#include "compiler/graph/iota.h"
#include "compiler/graph/limits.h"

namespace kiln {

Sizes GraphBuilder::sizes(NodeId id) const {
  const auto live = live_sizes_.find(id);
  return live == live_sizes_.end() ? ToSizes(node(id).shape) : live->second;
}

Size GraphBuilder::size(NodeId id, int64_t axis) {
  const int index = Axis(axis, rank(id));
  if (!ok()) return 1;
  return IsBounded(id) ? live_sizes_.at(id)[index] : node(id).shape[index];
}

bool GraphBuilder::AnyIsBounded(const std::vector<NodeId>& ids) const {
  return !live_sizes_.empty() && std::ranges::any_of(ids, [&](NodeId id) { return IsBounded(id); });
}

NodeId GraphBuilder::AtBounds(NodeId x) const { return IsBounded(x) ? node(x).operands[0] : x; }

// A bounded value is a Reshape that changes nothing, which no node takes as an operand.
NodeId GraphBuilder::WithSizes(NodeId x, const Sizes& sizes) {
  if (!ok()) return kPlaceholder;
  if (sizes == this->sizes(x)) return x;
  if (std::ranges::any_of(sizes, [&](const Size& size) { return MayChangeWithPass(size); })) {
    return RefuseUnknown("a shape in a loop");
  }
  x = Slice(AtBounds(x), Ints(sizes.size(), 0), Ints(sizes.size(), 1), ShapeFor(sizes));
  if (AsConstants(sizes)) return x;
  const NodeId bounded = Append({op::Reshape{}, {x}, type(x), shape(x)});
  if (ok()) live_sizes_[bounded] = sizes;
  return bounded;
}

NodeId GraphBuilder::WithSize(NodeId x, int64_t axis, const Size& size) {
  const int index = Axis(axis, rank(x));
  if (!ok()) return kPlaceholder;
  Sizes all = sizes(x);
  all[index] = size;
  return WithSizes(x, all);
}

NodeId GraphBuilder::Masked(NodeId x, const Ints& axes, double fill) {
  std::optional<NodeId> is_live;
  for (const int64_t axis : axes) {
    const Size length = size(x, axis);
    if (length.is_constant()) continue;
    const NodeId positions = Iota(*this, extent(x, axis), axis, rank(x));
    const NodeId is_inside = Map(ScalarOp::kLess, {positions, ValueOf(length)});
    is_live = is_live ? Map(ScalarOp::kAnd, {*is_live, is_inside}) : is_inside;
  }
  if (!is_live) return x;
  const NodeId masked = Map(ScalarOp::kSelect, {*is_live, AtBounds(x), Scalar(fill, type(x))});
  return WithSizes(masked, sizes(x));
}

NodeId GraphBuilder::RefuseUnknown(const std::string& what) {
  return Fail(what + " must be known when compiling", absl::StatusCode::kUnimplemented);
}

std::optional<Sizes> GraphBuilder::TrackedSizes(NodeId id) {
  return IsBounded(id) ? std::nullopt : tracker_.Of(graph_, id);
}

Sizes GraphBuilder::SizesOf(NodeId id, const std::string& what) {
  const std::optional<Sizes> tracked = IsConstant(id) ? std::nullopt : TrackedSizes(id);
  return tracked ? *tracked : ToSizes(ConstantInts(id, what));
}

NodeId GraphBuilder::FoldSizes(NodeId id) {
  const std::optional<Sizes> tracked = tracker_.Of(graph_, id);
  const std::optional<Ints> known = tracked ? AsConstants(*tracked) : std::nullopt;
  const auto may_be_saturated = [](int64_t number) { return std::abs(number) > kMaxElements; };
  if (!known || std::ranges::any_of(*known, may_be_saturated)) return id;
  return Map(CastTo(type(id)), {Integers(*known, shape(id))});
}

NodeId GraphBuilder::ValueOf(const Index::Atom& atom) {
  using enum ScalarOp;
  using Kind = Index::Atom::Kind;
  const auto clamp = [&](NodeId x) {
    const NodeId raised = Map(kMax, {x, ValueOf(atom.min)});
    return Map(kMin, {raised, ValueOf(atom.max)});
  };
  if (atom.kind == Kind::kVariable) {
    const auto [source, position] = tracker_.SourceOf(atom.name);
    const NodeId element = Reshape(Slice(Reshape(source, {-1}), {position}, {1}, {1}), {});
    return Map(kToInt, {type(source) == ValueType::kLong ? clamp(element) : element});
  }
  const NodeId operand = ValueOf(atom.operand);
  if (atom.kind == Kind::kClamp) return clamp(operand);
  return Map(atom.kind == Kind::kQuotient ? kDiv : kRem, {operand, ValueOf(atom.divisor)});
}

NodeId GraphBuilder::ValueOf(const Size& size) {
  std::optional<NodeId> sum;
  if (size.constant() != 0 || size.is_constant()) sum = Integers({size.constant()}, {});
  for (const auto& [atom, factor] : size.terms()) {
    NodeId term = ValueOf(*atom);
    if (factor != 1) term = Map(ScalarOp::kMul, {term, ValueOf(factor)});
    sum = sum ? Map(ScalarOp::kAdd, {*sum, term}) : term;
  }
  if (!sum || !ok()) return kPlaceholder;
  if (!size.is_constant()) tracker_.Record(*sum, {size});
  return *sum;
}

NodeId GraphBuilder::ValuesOf(const Sizes& sizes) {
  if (const std::optional<Ints> known = AsConstants(sizes)) {
    return Integers(*known, {std::ssize(sizes)});
  }
  std::vector<NodeId> elements;
  elements.reserve(sizes.size());
  for (const Size& size : sizes) elements.push_back(Reshape(ValueOf(size), {1}));
  return Concat(std::move(elements), 0);
}

Size GraphBuilder::Compute(ScalarOp op, const Size& x, const Size& y) {
  if (const std::optional<Size> exact = ApplyExactly(op, x, y)) return *exact;
  const NodeId left = ValueOf(x);
  const NodeId result = Map(op, {left, ValueOf(y)});
  return ok() ? SizesOf(result, "a size").front() : 1;
}

void GraphBuilder::RequireAtMost(const Size& x, const Size& y, const std::string& message) {
  const std::optional<Size> holds = ApplyExactly(ScalarOp::kLessEqual, x, y);
  if (holds == 1) return;
  if (holds) {
    Fail(message);
    return;
  }
  const NodeId most = ValueOf(y);
  FailRunIf(Map(ScalarOp::kLess, {most, ValueOf(x)}), message);
}

Size GraphBuilder::Agree(const Size& x, const Size& y) {
  const std::optional<Size> are_equal = ApplyExactly(ScalarOp::kEqual, x, y);
  if (are_equal == 0) {
    Fail(absl::StrCat("extents of ", x.is_constant() ? "" : "up to ", x.max(), " and ",
                      y.is_constant() ? "" : "up to ", y.max(), " cannot be equal"));
  } else if (!are_equal) {
    const NodeId left = ValueOf(x);
    FailRunIf(Map(ScalarOp::kNot, {Map(ScalarOp::kEqual, {left, ValueOf(y)})}),
              "two extents differ that must be equal");
  }
  return y.is_constant() || (!x.is_constant() && y.max() < x.max()) ? y : x;
}

int64_t GraphBuilder::GuessBound() {
  constexpr int64_t kLeastBound = 512;
  constexpr int64_t kPerInputElement = 8;
  int64_t bound = kLeastBound;
  for (const Port& input : graph_.inputs_) {
    for (const int64_t extent : node(input.node).shape) {
      bound = std::max(bound, std::min(kPerInputElement * extent, kMaxElements));
    }
  }
  return graph_.dimensions_.guessed_bound = bound;
}

Size GraphBuilder::AddDimension(const std::string& name, int64_t bound) {
  graph_.dimensions_.list.push_back({name, bound, true, graph_.inputs_.size()});
  const NodeId given = Input(name, DataType::kInt32, {});
  // Clamped in the graph, where the passes see its range.
  const NodeId length =
      Map(ScalarOp::kMin, {Map(ScalarOp::kMax, {given, ValueOf(1)}), ValueOf(bound)});
  return dimension_sizes_.emplace_back(ok() ? SizesOf(length, name).front() : 1);
}

std::vector<BoundedAxis> GraphBuilder::ExposeSizes(const std::string& port, const Sizes& sizes) {
  std::vector<BoundedAxis> axes;
  for (uint32_t axis = 0; axis < sizes.size(); ++axis) {
    if (sizes[axis].is_constant()) continue;
    const auto known = std::ranges::find(dimension_sizes_, sizes[axis]);
    axes.push_back({axis, static_cast<uint32_t>(known - dimension_sizes_.begin())});
    if (known != dimension_sizes_.end()) continue;
    graph_.dimensions_.list.push_back({absl::StrCat(port, "[", axis, "]"), ExtentFor(sizes[axis])});
    dimension_sizes_.push_back(sizes[axis]);
  }
  return axes;
}

NodeId GraphBuilder::BoundInput(size_t input, const Sizes& sizes) {
  if (!ok()) return kPlaceholder;
  const Port port = graph_.inputs_[input];
  if (!AsConstants(sizes)) graph_.dimensions_.inputs[input] = ExposeSizes(port.name, sizes);
  return WithSizes(port.node, sizes);
}

void GraphBuilder::AddLengthOutputs() {
  SetOrigin("");
  for (size_t i = 0; i < dimension_sizes_.size(); ++i) {
    GraphDimensions::Entry& dimension = graph_.dimensions_.list[i];
    if (dimension.is_input) continue;
    dimension.port = graph_.outputs_.size();
    Output(dimension.name, DataType::kInt32,
           ValueOf(Clamp(dimension_sizes_[i], 0, dimension.bound)));
  }
}

}  // namespace kiln
