// Reductions and scans. `tile.split` threads share a row. A row's reductions run one after another
// and its results are written last, so a softmax or a normalisation is one kernel.
#include <algorithm>

#include "compiler/kernels/families.h"

namespace kiln {
namespace {

// How many partial results a thread combines between two barriers.
constexpr int kRadix = 8;

class RowThread {
 public:
  explicit RowThread(Stage& stage)
      : stage_(stage),
        k_(stage.builder),
        axes_(SplitRowAxes(stage.graph, stage.fusion, stage.box.extents)),
        split_(stage.tile.split),
        length_(stage.geometry.run),
        steps_(DivideUp(length_, split_)) {
    // Neighbouring threads take neighbouring memory.
    const int64_t rows = stage.work.items_per_group;
    const Index thread = Clamp(k_.Thread(), 0, rows * split_ - 1);
    const Index own_row = axes_.combines_innermost ? thread / split_ : thread % rows;
    part_ = axes_.combines_innermost ? thread % split_ : thread / rows;
    part_stride_ = axes_.combines_innermost ? 1 : rows;
    first_part_ = axes_.combines_innermost ? own_row * split_ : own_row;
    const Index row = stage.group * rows + own_row;
    has_row_ = Condition::Less(k_.Thread(), rows * split_) & Condition::Less(row, stage.work.items);
    across_ = Unflatten(Clamp(row, 0, stage.work.items - 1), axes_.across);
  }

  void Reduce() {
    Place result = CellAt(0).place;
    result.is_vector = result.is_vector && !axes_.combines_innermost;
    for (const NodeId anchor : stage_.fusion.anchors) {
      const Node& node = stage_.graph[anchor];
      const ScalarOp op = std::get<op::Reduce>(node.primitive).op;
      const Expr own = Accumulate(node, op, [&](const Index& step) { return Interleaved(step); });
      stage_.evaluator.Bind(anchor, result, CombineParts(op, own));
    }

    const Shape& reduced = stage_.anchor().shape;
    const auto is_reduced = [&](const Store& store) {
      return stage_.graph[store.value].shape == reduced;
    };
    k_.If(has_row_, [&] {
      const Cell first_thread = {result, Condition::Less(part_, 1)};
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
    const auto in_stretch = [&](const Index& step) { return CellAt(part_ * steps_ + step); };
    const Expr running = k_.Variable(IdentityOf(op, node.type), axes_.lanes);
    if (split_ > 1) {
      const SharedArray totals = Publish(Accumulate(node, op, in_stretch));
      k_.For(split_ - 1, [&](const Index& other) {
        k_.If(Condition::Less(other, part_),
              [&] { Combine(op, running, k_.Load(totals, PositionOf(other), axes_.lanes)); });
      });
    }
    k_.If(has_row_, [&] {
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

  Cell Interleaved(const Index& step) const { return CellAt(step * split_ + part_); }

  Index PositionOf(const Index& part) const { return first_part_ + part * part_stride_; }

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
    k_.If(has_row_, [&] { k_.For(steps_, add_step, UnrolledSteps(kLanes)); });
    if (!folds_lanes) return total;
    Expr folded = KernelBuilder::Lane(total, 0);
    for (int lane = 1; lane < kLanes; ++lane) {
      folded = k_.Apply(op, {folded, KernelBuilder::Lane(total, lane)});
    }
    return folded;
  }

  SharedArray Publish(const Expr& own) {
    const SharedArray parts = k_.Shared(own.type, stage_.scratch_offset, stage_.work.scratch);
    k_.If(has_row_, [&] { k_.Store(parts, PositionOf(part_), own); });
    k_.Barrier();
    return parts;
  }

  // Gives every thread of the row the combination of all their values.
  Expr CombineParts(ScalarOp op, const Expr& own) {
    if (split_ == 1) return own;
    const SharedArray parts = Publish(own);
    const auto gather = [&](const Index& first, int count, int stride) {
      Expr total = k_.Load(parts, PositionOf(first), own.lanes);
      for (int i = 1; i < count; ++i) {
        const Expr term = k_.Load(parts, PositionOf(first + i * stride), own.lanes);
        total = k_.Apply(op, {total, term});
      }
      return total;
    };
    int left = split_;
    for (; left > kRadix; left /= kRadix) {
      k_.If(has_row_ & Condition::Less(part_, left / kRadix),
            [&] { k_.Store(parts, PositionOf(part_), gather(part_, kRadix, left / kRadix)); });
      k_.Barrier();
    }
    Expr total = gather(0, left, 1);
    // The next reduction writes the same memory.
    if (stage_.fusion.anchors.size() > 1) k_.Barrier();
    return total;
  }

  Stage& stage_;
  KernelBuilder& k_;
  const RowAxes axes_;
  const int split_;
  const int64_t length_;
  const int64_t steps_;
  Condition has_row_;
  Coordinates across_;
  // Which of the row's threads this is, and where their values lie in shared memory.
  Index part_;
  Index first_part_;
  int64_t part_stride_ = 1;
};

}  // namespace

void EmitRow(Stage& stage) { RowThread(stage).Reduce(); }

void EmitScan(Stage& stage) { RowThread(stage).Scan(); }

}  // namespace kiln
