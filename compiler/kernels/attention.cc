// A group takes a block of queries and passes over the keys. Each row keeps the largest logit so
// far, and its sum of weights and its result relative to that. Both are scaled down when it grows.
#include <limits>

#include "compiler/codegen/ptx.h"
#include "compiler/kernels/families.h"
#include "compiler/kernels/pipeline.h"

namespace kiln {
namespace {

class AttentionBlock {
 public:
  AttentionBlock(Stage& stage, const BlockLayout& layout)
      : stage_(stage),
        k_(stage.builder),
        layout_(layout),
        attention_(stage.fusion.attention.value()),
        keys_(stage.graph[attention_.scores].shape.back()),
        scores_(MakeRowMultiplier(k_, layout, layout.block.columns)),
        results_(MakeRowMultiplier(k_, layout, layout.results.chunks * kLanes)) {
    const int64_t blocks = DivideUp(stage.geometry.run, layout.block.rows);
    corner_ = {stage.group / blocks, stage.group % blocks * layout.block.rows, 0};
    for (int row = 0; row < scores_->rows(); ++row) {
      // No logit is lower but minus infinity, whose weight is then 0 and not NaN.
      largest_.push_back(k_.Variable(k_.Literal(std::numeric_limits<float>::lowest()), 1));
      totals_.push_back(k_.Variable(k_.Literal(0), 1));
    }
  }

  void Emit() {
    const auto in_batch = [&](NodeId product, int operand, const Index& row, const Index& column) {
      const Node& matrices = stage_.graph[stage_.graph[product].operands[operand]];
      return RunStart{InBatchOf(matrices, PlaceIn(product, 0, 0), row, column)};
    };
    const auto key_in = [&](const Index& step, const Index& row) {
      return step * layout_.block.columns + scores_->KeyIn(row);
    };
    FillPanel(stage_, layout_.queries,
              [&](const Index& /*step*/, const Index& row, const Index& depth) {
                return in_batch(attention_.scores, 0, corner_.position + row, depth);
              });
    const auto keys = [&](const Index& step, const Index& row, const Index& depth) {
      return in_batch(attention_.scores, 1, depth, key_in(step, row));
    };
    const auto values = [&](const Index& step, const Index& row, const Index& column) {
      return in_batch(attention_.result, 1, key_in(step, row), column);
    };
    RunSteps(stage_, layout_, {keys, values},
             [&](const Index& step, const Panel& of_keys, const Panel& of_values,
                 absl::FunctionRef<void()> load_ahead) {
               scores_->Score(layout_.queries.panel, of_keys, load_ahead);
               results_->AddWeighted(Weigh(Logits(step)), of_values);
             });
    Normalise();
    WriteBlock(stage_, layout_, *results_, corner_);
  }

 private:
  // In a node that has a matrix for each batch. `row` counts in the block.
  Place PlaceIn(NodeId id, const Index& row, const Index& column) const {
    const std::span<const int64_t> shape = stage_.graph[id].shape;
    Place place = {Unflatten(corner_.outer, shape.first(shape.size() - 2))};
    place.at.insert(place.at.end(),
                    {Clamp(corner_.position + row, 0, stage_.geometry.run - 1), column});
    return place;
  }

  // Variables, row by row. Keys past the last have minus infinity.
  std::vector<Expr> Logits(const Index& step) {
    const int vectors = scores_->vectors();
    const auto vector_of = [&](size_t cell) {
      return step * (layout_.block.columns / kLanes) +
             scores_->VectorOf(static_cast<int>(cell % vectors));
    };
    std::vector<Expr> logits;
    for (int cell = 0; cell < scores_->rows() * vectors; ++cell) {
      Place place = PlaceIn(attention_.logits, scores_->RowOf(cell / vectors),
                            Clamp(vector_of(cell), 0, (keys_ - 1) / kLanes) * kLanes);
      place.is_vector = true;
      const Expr score = scores_->Scores(cell / vectors, cell % vectors);
      logits.push_back(k_.Variable(
          stage_.evaluator.ValueGiven(attention_.logits, place, {{attention_.scores, score}}),
          kLanes));
    }
    if (keys_ % layout_.block.columns == 0) return logits;
    k_.If(Condition::Less(layout_.steps - 2, step), [&] {
      const Expr none = k_.Literal(-std::numeric_limits<double>::infinity());
      for (size_t i = 0; i < logits.size() * kLanes; ++i) {
        const int lane = static_cast<int>(i % kLanes);
        const Expr logit = KernelBuilder::Lane(logits[i / kLanes], lane);
        k_.Assign(logit, k_.Select(Condition::Less(vector_of(i / kLanes) * kLanes + lane, keys_),
                                   logit, none));
      }
    });
    return logits;
  }

  // A NaN may get lost here, since its weight brings it back.
  Expr Larger(const Expr& a, const Expr& b) {
    return k_.Instantiate({k_.backend() == Backend::kOpenCl ? "fmax($0, $1)" : "max($0, $1)"},
                          a.type, {a, b});
  }

  Expr Weight(const Expr& logit, const Expr& largest) {
    const Expr difference = k_.Apply(ScalarOp::kSub, {logit, largest});
    return IsPtx(layout_.block.unit) ? PtxOf(k_).Exp(k_, difference)
                                     : k_.Apply(ScalarOp::kExp, {difference});
  }

  void ScaleRow(int row, const Expr& factor) {
    for (const Expr& sum : results_->SumsIn(row))
      k_.Assign(sum, k_.Apply(ScalarOp::kMul, {sum, factor}));
  }

  // Brings the rows up to date with the logits, and returns their weights.
  std::vector<Expr> Weigh(const std::vector<Expr>& logits) {
    const size_t in_row = static_cast<size_t>(scores_->vectors()) * kLanes;
    const auto logit = [&](size_t i) {
      return KernelBuilder::Lane(logits[i / kLanes], static_cast<int>(i % kLanes));
    };
    std::vector<Expr> largest = largest_;
    for (size_t i = 0; i < largest.size() * in_row; ++i)
      largest[i / in_row] = Larger(largest[i / in_row], logit(i));
    CombineRows(largest, [&](const Expr& a, const Expr& b) { return Larger(a, b); });

    std::vector<Expr> weights;
    for (size_t row = 0; row < largest.size(); ++row) {
      const Expr decay = Weight(largest_[row], largest[row]);
      k_.Assign(largest_[row], largest[row]);
      ScaleRow(static_cast<int>(row), decay);
      Expr total = k_.Apply(ScalarOp::kMul, {totals_[row], decay});
      std::array<Expr, kLanes> lanes;
      for (size_t i = 0; i < in_row; ++i) {
        lanes[i % kLanes] = Weight(logit(row * in_row + i), largest[row]);
        total = k_.Apply(ScalarOp::kAdd, {total, lanes[i % kLanes]});
        if (i % kLanes == kLanes - 1) weights.push_back(k_.Pack(lanes));
      }
      k_.Assign(totals_[row], total);
    }
    return weights;
  }

  // Gives each thread, for each of its rows, the combination of what all its sharers have.
  void CombineRows(std::vector<Expr>& values,
                   absl::FunctionRef<Expr(const Expr&, const Expr&)> combine) {
    const int sharers = scores_->sharers();
    if (sharers <= k_.subgroup_size() || sharers == 1) {
      for (int mask = 1; mask < sharers; mask *= 2) {
        for (Expr& value : values) value = combine(value, k_.Shuffle(value, mask));
      }
      return;
    }
    const SharedArray parts = k_.Shared(ValueType::kFloat, 0, k_.threads());
    std::array<Expr, kLanes> lanes;
    for (size_t lane = 0; lane < lanes.size(); ++lane) lanes[lane] = values[lane % values.size()];
    k_.Store(parts, k_.Thread(), k_.Pack(lanes));
    k_.Barrier();
    for (int other = 0; other < sharers; ++other) {
      const Expr part = k_.Load(parts, k_.Thread() / sharers * sharers + other, kLanes);
      for (int row = 0; row < std::ssize(values); ++row) {
        const Expr value = KernelBuilder::Lane(part, row);
        values[row] = other == 0 ? value : combine(values[row], value);
      }
    }
    k_.Barrier();
  }

  // Whatever puts zeros in the place of a row's probabilities is asked about its reciprocal sum.
  void Normalise() {
    using enum ScalarOp;
    CombineRows(totals_, [&](const Expr& a, const Expr& b) { return k_.Apply(kAdd, {a, b}); });
    const NodeId weights = stage_.anchor().operands[0];
    const bool may_be_zeroed = weights != attention_.probabilities;
    for (int row = 0; row < std::ssize(totals_); ++row) {
      const Expr is_empty = k_.Apply(kEqual, {totals_[row], k_.Literal(0)});
      const Expr reciprocal = k_.Apply(kDiv, {k_.Literal(1), totals_[row]});
      std::map<NodeId, Expr> given = {
          {attention_.probabilities,
           k_.Apply(kSelect,
                    {is_empty, k_.Literal(std::numeric_limits<double>::quiet_NaN()), reciprocal})}};
      for (const NodeId mask : attention_.row_masks) {
        const NodeId condition = stage_.graph[mask].operands[0];
        given[condition] = stage_.evaluator.Value(condition, PlaceIn(mask, scores_->RowOf(row), 0));
      }
      if (attention_.is_live) given[*attention_.is_live] = k_.Apply(kNot, {is_empty});
      const Expr factor =
          stage_.evaluator.ValueGiven(weights, PlaceIn(weights, scores_->RowOf(row), 0), given);
      ScaleRow(row, factor);
      if (!may_be_zeroed) continue;
      const Expr is_zeroed = k_.Apply(kEqual, {factor, k_.Literal(0)});
      k_.If(KernelBuilder::ToCondition(is_zeroed), [&] {
        for (const Expr& sum : results_->SumsIn(row)) k_.Assign(sum, k_.Literal(0));
      });
    }
  }

  Stage& stage_;
  KernelBuilder& k_;
  const BlockLayout& layout_;
  const Attention& attention_;
  const int64_t keys_;
  const std::unique_ptr<RowMultiplier> scores_, results_;
  Spot corner_;
  // By the thread's rows, of which there are at most four. Each thread totals its own weights.
  std::vector<Expr> largest_, totals_;
};

}  // namespace

void EmitAttention(Stage& stage, const BlockLayout& layout) {
  AttentionBlock(stage, layout).Emit();
}

}  // namespace kiln
