// Non-maximum suppression. A group takes one class of one image, and each thread keeps the scores
// of its own candidates. In each round the group agrees on the best, and every thread strikes out
// those that overlap it.
#include "compiler/kernels/families.h"
#include "compiler/kernels/team.h"

namespace kiln {
namespace {

using enum ScalarOp;

class SuppressThread {
 public:
  explicit SuppressThread(Stage& stage)
      : stage_(stage),
        k_(stage.builder),
        operands_(stage.anchor().operands),
        team_(stage, /*are_neighbours=*/true),
        row_(Unflatten(team_.row(), std::span(stage.fusion.domain).first(2))),
        split_(stage.tile.split),
        count_(stage.geometry.run),
        steps_(DivideUp(count_, split_)),
        none_(k_.Literal(kNoCandidate)) {}

  void Run() {
    const int64_t most = stage_.fusion.domain.back();
    const int64_t own_picks = DivideUp(most, split_);
    const PrivateArray picks = k_.Private(ValueType::kInt, own_picks);
    k_.For(
        own_picks, [&](const Index& i) { k_.Assign(k_.At(picks, i), Int(-1)); }, 1);
    ReadScores();

    const Expr goes_on = k_.Variable(k_.Literal(1, ValueType::kBool), 1);
    k_.While(goes_on, most, [&](const Index& round) {
      const Expr own = k_.Pack({best_score_, best_number_, none_, none_});
      const Expr best = team_.Combine(
          own, [&](const Expr& a, const Expr& b) { return Better(a, b); }, /*is_repeated=*/true);
      k_.Assign(goes_on, k_.Apply(kLess, {none_, KernelBuilder::Lane(best, 0)}));
      const Expr pick = k_.Apply(kToInt, {KernelBuilder::Lane(best, 1)});
      k_.If(Condition::Within(round % split_ - team_.part(), 1),
            [&] { k_.Assign(k_.At(picks, round / split_), pick); });
      StrikeOut(pick);
    });

    k_.For(
        own_picks,
        [&](const Index& i) {
          const Index round = i * split_ + team_.part();
          const Cell cell = {{{row_[0], row_[1], Clamp(round, 0, most - 1)}},
                             team_.has_row() & Condition::Less(round, most)};
          stage_.evaluator.Bind(stage_.fusion.anchors[0], cell.place, k_.At(picks, i));
          stage_.WriteResults({&cell, 1}, stage_.fusion.domain);
        },
        1);
  }

 private:
  Expr Int(int64_t value) const { return k_.Literal(static_cast<double>(value), ValueType::kInt); }

  Index CandidateAt(const Index& step) const { return step * split_ + team_.part(); }

  Expr BoxOf(const Index& candidate) {
    return stage_.evaluator.Value(operands_[0],
                                  {{row_[0], Clamp(candidate, 0, count_ - 1), 0}, true});
  }

  Expr Setting(size_t operand) { return stage_.evaluator.Value(operands_[operand], {}); }

  void ReadScores() {
    scores_ = k_.Private(ValueType::kFloat, steps_);
    best_score_ = k_.Variable(none_, 1);
    best_number_ = k_.Variable(k_.Literal(-1), 1);
    k_.For(steps_, [&](const Index& step) {
      const Index candidate = CandidateAt(step);
      const Expr score = stage_.evaluator.Value(
          operands_[1], {{row_[0], row_[1], Clamp(candidate, 0, count_ - 1)}});
      Keep(step, k_.Select(Condition::Less(candidate, count_), score, none_));
    });
  }

  // Steps come in order, so of equal scores the first stays the best.
  void Keep(const Index& step, const Expr& score) {
    k_.Assign(k_.At(scores_, step), score);
    const Expr is_better = k_.Apply(kLess, {best_score_, score});
    const Expr number = k_.Apply(kToFloat, {k_.FromIndex(CandidateAt(step))});
    k_.Assign(best_number_, k_.Apply(kSelect, {is_better, number, best_number_}));
    k_.Assign(best_score_, k_.Apply(kSelect, {is_better, score, best_score_}));
  }

  // Of two vectors that start with a score and its candidate's number.
  Expr Better(const Expr& a, const Expr& b) {
    const auto compare = [&](ScalarOp op, const Expr& x, const Expr& y, int lane) {
      return k_.Apply(op, {KernelBuilder::Lane(x, lane), KernelBuilder::Lane(y, lane)});
    };
    const Expr is_higher = compare(kLess, a, b, 0);
    const Expr is_tied = compare(kEqual, a, b, 0);
    const Expr is_earlier = compare(kLess, b, a, 1);
    const Expr wins_tie = k_.Apply(kAnd, {is_tied, is_earlier});
    return k_.Apply(kSelect, {k_.Apply(kOr, {is_higher, wins_tie}), b, a});
  }

  // The height times the width, from the corners in the first and last lanes of two vectors.
  Expr AreaBetween(const Expr& low, const Expr& high, bool may_be_negative) {
    std::array<Expr, 2> sides;
    for (int axis = 0; axis < 2; ++axis) {
      sides[axis] =
          k_.Apply(kSub, {KernelBuilder::Lane(high, axis + 2), KernelBuilder::Lane(low, axis)});
      if (!may_be_negative) sides[axis] = k_.Apply(kMax, {sides[axis], k_.Literal(0)});
    }
    return k_.Apply(kMul, {sides[0], sides[1]});
  }

  Expr OverlapOf(const Expr& box, const Expr& best, const Expr& best_area) {
    const Expr area = AreaBetween(box, box, /*may_be_negative=*/true);
    const Expr low = k_.Apply(kMax, {best, box});
    const Expr both = AreaBetween(low, k_.Apply(kMin, {best, box}), /*may_be_negative=*/false);
    const Expr either = k_.Apply(kSub, {k_.Apply(kAdd, {best_area, area}), both});
    const Expr have_areas = k_.Apply(kLess, {k_.Literal(0), k_.Apply(kMin, {best_area, area})});
    return k_.Apply(kSelect, {have_areas, k_.Apply(kDiv, {both, either}), k_.Literal(0)});
  }

  void StrikeOut(const Expr& pick) {
    const Expr best = BoxOf(KernelBuilder::ToIndex(pick));
    const Expr best_area = AreaBetween(best, best, /*may_be_negative=*/true);
    const Expr threshold = Setting(2);
    k_.Assign(best_score_, none_);
    k_.Assign(best_number_, k_.Literal(-1));
    k_.For(steps_, [&](const Index& step) {
      Expr score = k_.At(scores_, step);
      k_.If(KernelBuilder::ToCondition(k_.Apply(kLess, {none_, score})), [&] {
        const Expr overlap = OverlapOf(BoxOf(CandidateAt(step)), best, best_area);
        if (operands_.size() > 3) {
          const Expr scaled = k_.Apply(kMul, {Setting(3), overlap});
          score = k_.Apply(kMul, {score, k_.Apply(kExp, {k_.Apply(kMul, {scaled, overlap})})});
        }
        const Expr is_pick = k_.Apply(kEqual, {k_.FromIndex(CandidateAt(step)), pick});
        const Expr is_out = k_.Apply(kOr, {is_pick, k_.Apply(kLess, {threshold, overlap})});
        Keep(step, k_.Apply(kSelect, {is_out, none_, score}));
      });
    });
  }

  Stage& stage_;
  KernelBuilder& k_;
  const std::vector<NodeId>& operands_;
  Team team_;
  // The image and the class.
  const Coordinates row_;
  const int split_;
  const int64_t count_;
  const int64_t steps_;
  const Expr none_;
  PrivateArray scores_;
  // This thread's best candidate, or -1. Its number is a float, to travel in one vector with the
  // score.
  Expr best_score_;
  Expr best_number_;
};

}  // namespace

void EmitSuppress(Stage& stage) { SuppressThread(stage).Run(); }

}  // namespace kiln
