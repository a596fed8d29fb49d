#include "compiler/kernels/softmax_rows.h"

#include <limits>

#include "compiler/kernels/families.h"

namespace kiln {

Place PlaceOf(const Stage& stage, NodeId id, const Query& query, const Index& column) {
  const std::span<const int64_t> shape = stage.graph[id].shape;
  Place place = {Unflatten(query.outer, shape.first(shape.size() - 2))};
  place.at.insert(place.at.end(), {Clamp(query.row, 0, stage.geometry.run - 1), column});
  return place;
}

Coordinates InOperand(const Stage& stage, NodeId product, int operand, const Query& query,
                      const Index& row, const Index& column) {
  const Node& matrices = stage.graph[stage.graph[product].operands[operand]];
  return InBatchOf(matrices, PlaceOf(stage, product, query, 0), row, column);
}

Index CountKeySteps(Stage& stage, const Query& query, int64_t keys_in_step) {
  const Attention& attention = stage.fusion.attention.value();
  const int64_t keys = stage.graph[attention.scores].shape.back();
  if (!attention.end) return DivideUp(keys, keys_in_step);
  const Expr count =
      stage.evaluator.Value(attention.end->count, PlaceOf(stage, attention.logits, query, 0));
  return (Clamp(KernelBuilder::ToIndex(count), 1, keys) + (keys_in_step - 1)) / keys_in_step;
}

Expr LeastLogit(const KernelBuilder& k) { return k.Literal(std::numeric_limits<float>::lowest()); }

Expr LargerLogit(KernelBuilder& k, const Expr& a, const Expr& b) {
  return k.Instantiate({k.backend() == Backend::kOpenCl ? "fmax($0, $1)" : "max($0, $1)"}, a.type,
                       {a, b});
}

void CombineAmong(KernelBuilder& k, int sharers, std::vector<Expr>& values,
                  Team::Combiner combine) {
  if (sharers <= k.subgroup_size() || sharers == 1) {
    for (int mask = 1; mask < sharers; mask *= 2) {
      for (Expr& value : values) value = combine(value, k.Shuffle(value, mask));
    }
    return;
  }
  const SharedArray parts = k.Shared(ValueType::kFloat, 0, k.threads());
  const bool is_vector = values[0].lanes > 1;
  std::array<Expr, kLanes> lanes;
  for (size_t lane = 0; lane < lanes.size(); ++lane) lanes[lane] = values[lane % values.size()];
  k.Store(parts, k.Thread(), is_vector ? values[0] : k.Pack(lanes));
  k.Barrier();
  for (int other = 0; other < sharers; ++other) {
    const Expr part = k.Load(parts, k.Thread() / sharers * sharers + other, kLanes);
    for (int i = 0; i < std::ssize(values); ++i) {
      const Expr value = is_vector ? part : KernelBuilder::Lane(part, i);
      values[i] = other == 0 ? value : combine(values[i], value);
    }
  }
  k.Barrier();
}

// Whatever puts zeros in the place of a row's probabilities is asked about its reciprocal sum.
void Normalise(Stage& stage, const Query& query, const Expr& total, std::span<const Expr> sums) {
  using enum ScalarOp;
  KernelBuilder& k = stage.builder;
  const Attention& attention = stage.fusion.attention.value();
  const NodeId weights = stage.anchor().operands[0];
  const Expr is_empty = k.Apply(kEqual, {total, k.Literal(0)});
  const Expr reciprocal = k.Apply(kDiv, {k.Literal(1), total});
  std::map<NodeId, Expr> given = {
      {attention.probabilities,
       k.Apply(kSelect,
               {is_empty, k.Literal(std::numeric_limits<double>::quiet_NaN()), reciprocal})}};
  for (const NodeId mask : attention.row_masks) {
    const NodeId condition = stage.graph[mask].operands[0];
    given[condition] = stage.evaluator.Value(condition, PlaceOf(stage, mask, query, 0));
  }
  if (attention.is_live) given[*attention.is_live] = k.Apply(kNot, {is_empty});
  const Expr factor = stage.evaluator.ValueGiven(weights, PlaceOf(stage, weights, query, 0), given);
  for (const Expr& sum : sums) k.Assign(sum, k.Apply(kMul, {sum, factor}));
  if (weights == attention.probabilities) return;
  const Expr is_zeroed = k.Apply(kEqual, {factor, k.Literal(0)});
  k.If(KernelBuilder::ToCondition(is_zeroed), [&] {
    for (const Expr& sum : sums) k.Assign(sum, k.Literal(0));
  });
}

}  // namespace kiln
