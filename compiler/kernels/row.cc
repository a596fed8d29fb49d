// Reductions and scans. `tile.split` threads share a row. A row's reductions run one after another
// and its results are written last, so a softmax or a normalisation is one kernel.
#include <algorithm>

#include "compiler/kernels/families.h"
#include "compiler/kernels/team.h"

namespace kiln {
namespace {

class RowThread {
 public:
  explicit RowThread(Stage& stage)
      : stage_(stage),
        k_(stage.builder),
        axes_(SplitRowAxes(stage.graph, stage.fusion, stage.box.extents)),
        split_(stage.tile.split),
        length_(stage.geometry.run),
        steps_(DivideUp(length_, split_)),
        // Neighbouring threads take neighbouring memory.
        team_(stage, axes_.combines_innermost),
        across_(Unflatten(team_.row(), axes_.across)) {}

  void Reduce() {
    Place result = CellAt(0).place;
    result.is_vector = result.is_vector && !axes_.combines_innermost;
    for (const NodeId anchor : stage_.fusion.anchors) {
      const Node& node = stage_.graph[anchor];
      const ScalarOp op = std::get<op::Reduce>(node.primitive).op;
      const Expr own = Accumulate(node, op, [&](const Index& step) { return Interleaved(step); });
      const auto combine = [&](const Expr& a, const Expr& b) { return k_.Apply(op, {a, b}); };
      stage_.evaluator.Bind(anchor, result,
                            team_.Combine(own, combine, stage_.fusion.anchors.size() > 1));
    }

    const Shape& reduced = stage_.anchor().shape;
    const auto is_reduced = [&](const Store& store) {
      return stage_.graph[store.value].shape == reduced;
    };
    k_.If(team_.has_row(), [&] {
      const Cell first_thread = {result, Condition::Less(team_.part(), 1)};
      if (std::ranges::any_of(stage_.fusion.stores, is_reduced)) {
        stage_.WriteResults({&first_thread, 1}, reduced);
      }
      if (std::ranges::all_of(stage_.fusion.stores, is_reduced)) return;
      k_.For(steps_, [&](const Index& step) {
        const Cell cell = Interleaved(step);
        stage_.WriteResults({&cell, 1}, stage_.fusion.domain);
      });
    });
  }

  // Each thread totals a stretch of the row, and then scans it from the total of those before.
  void Scan() {
    const Node& node = stage_.anchor();
    const ScalarOp op = std::get<op::Scan>(node.primitive).op;
    const auto in_stretch = [&](const Index& step) { return CellAt(team_.part() * steps_ + step); };
    const Expr running = k_.Variable(IdentityOf(op, node.type), axes_.lanes);
    if (split_ > 1) {
      const SharedArray totals = team_.Publish(Accumulate(node, op, in_stretch));
      k_.For(split_ - 1, [&](const Index& other) {
        k_.If(Condition::Less(other, team_.part()),
              [&] { Combine(op, running, k_.Load(totals, team_.PositionOf(other), axes_.lanes)); });
      });
    }
    k_.If(team_.has_row(), [&] {
      k_.For(steps_, [&](const Index& step) {
        const Cell cell = in_stretch(step);
        Combine(op, running, stage_.evaluator.Value(node.operands[0], cell.place));
        stage_.evaluator.Bind(stage_.fusion.anchors[0], cell.place, running);
        stage_.WriteResults({&cell, 1}, stage_.fusion.domain);
      });
    });
  }

 private:
  Cell CellAt(const Index& position) const {
    Coordinates local = Unflatten(Clamp(position, 0, length_ - 1), axes_.along);
    for (size_t axis = 0; axis < local.size(); ++axis) local[axis] = local[axis] + across_[axis];
    return {stage_.PlaceAt(std::move(local), axes_.lanes), Condition::Less(position, length_)};
  }

  Cell Interleaved(const Index& step) const { return CellAt(step * split_ + team_.part()); }

  Expr IdentityOf(ScalarOp op, ValueType type) const {
    return k_.Literal(Identity(op, type), type);
  }

  void Combine(ScalarOp op, const Expr& total, const Expr& term) {
    k_.Assign(total, k_.Apply(op, {total, term}));
  }

  // This thread's share of the row. Lanes that lie along the row are folded into a scalar.
  Expr Accumulate(const Node& node, ScalarOp op, absl::FunctionRef<Cell(const Index&)> cell_at) {
    const Expr identity = IdentityOf(op, node.type);
    const bool folds_lanes = axes_.combines_innermost && axes_.lanes > 1;
    const int64_t width = stage_.fusion.domain.back();
    Expr total = k_.Variable(identity, axes_.lanes);
    const auto add_step = [&](const Index& step) {
      const Cell cell = cell_at(step);
      Expr term = stage_.evaluator.Value(node.operands[0], cell.place);
      if (folds_lanes && width % kLanes != 0) {
        std::array<Expr, kLanes> lanes;
        for (int lane = 0; lane < kLanes; ++lane) {
          lanes[lane] = k_.Select(Condition::Less(cell.place.at.back() + lane, width),
                                  KernelBuilder::Lane(term, lane), identity);
        }
        term = k_.Pack(lanes);
      }
      Combine(op, total, k_.Select(cell.is_valid, term, identity));
    };
    k_.If(team_.has_row(), [&] { k_.For(steps_, add_step, UnrolledSteps(k_.traits(), kLanes)); });
    if (!folds_lanes) return total;
    Expr folded = KernelBuilder::Lane(total, 0);
    for (int lane = 1; lane < kLanes; ++lane) {
      folded = k_.Apply(op, {folded, KernelBuilder::Lane(total, lane)});
    }
    return folded;
  }

  Stage& stage_;
  KernelBuilder& k_;
  const RowAxes axes_;
  const int split_;
  const int64_t length_;
  const int64_t steps_;
  Team team_;
  const Coordinates across_;
};

}  // namespace

void EmitRow(Stage& stage) { RowThread(stage).Reduce(); }

void EmitScan(Stage& stage) { RowThread(stage).Scan(); }

}  // namespace kiln
