// An attention in which a group takes a block of queries.
#include <limits>

#include "compiler/codegen/ptx.h"
#include "compiler/kernels/families.h"
#include "compiler/kernels/pipeline.h"
#include "compiler/kernels/softmax_rows.h"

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
      largest_.push_back(k_.Variable(LeastLogit(k_), 1));
      totals_.push_back(k_.Variable(k_.Literal(0), 1));
    }
  }

  void Emit() {
    const auto in_batch = [&](NodeId product, int operand, const Index& row, const Index& column) {
      return RunStart{InOperand(stage_, product, operand, QueryIn(0), row, column)};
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
    const Index steps =
        CountKeySteps(stage_, QueryIn(layout_.block.rows - 1), layout_.block.columns);
    RunSteps(stage_, layout_, steps, {keys, values},
             [&](const Index& step, const Panel& of_keys, const Panel& of_values,
                 absl::FunctionRef<void()> load_ahead) {
               scores_->Score(layout_.queries.panel, of_keys, load_ahead);
               results_->AddWeighted(Weigh(Logits(step)), of_values);
             });
    CombineAmong(k_, scores_->sharers(), totals_, [&](const Expr& a, const Expr& b) {
      return k_.Apply(ScalarOp::kAdd, {a, b});
    });
    for (int row = 0; row < std::ssize(totals_); ++row) {
      Normalise(stage_, QueryIn(scores_->RowOf(row)), totals_[row], results_->SumsIn(row));
    }
    WriteBlock(stage_, layout_, *results_, corner_);
  }

 private:
  Query QueryIn(const Index& row) const { return {corner_.outer, corner_.position + row}; }

  // Variables, row by row. Keys past the last have minus infinity.
  std::vector<Expr> Logits(const Index& step) {
    const int vectors = scores_->vectors();
    const auto vector_of = [&](size_t cell) {
      return step * (layout_.block.columns / kLanes) +
             scores_->VectorOf(static_cast<int>(cell % vectors));
    };
    std::vector<Expr> logits;
    for (int cell = 0; cell < scores_->rows() * vectors; ++cell) {
      Place place = PlaceOf(stage_, attention_.logits, QueryIn(scores_->RowOf(cell / vectors)),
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
      largest[i / in_row] = LargerLogit(k_, largest[i / in_row], logit(i));
    CombineAmong(k_, scores_->sharers(), largest,
                 [&](const Expr& a, const Expr& b) { return LargerLogit(k_, a, b); });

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
