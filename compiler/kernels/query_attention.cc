// An attention in which a group takes one query. `tile.split` neighbouring threads are a team, in
// which each has `tile.columns` vectors of a head. At each step a team takes four keys, and in the
// end the teams merge what they have.
#include <limits>

#include "compiler/kernels/families.h"
#include "compiler/kernels/softmax_rows.h"

namespace kiln {
namespace {

class QueryAttention {
 public:
  explicit QueryAttention(Stage& stage)
      : stage_(stage),
        k_(stage.builder),
        attention_(stage.fusion.attention.value()),
        query_{stage.group / stage.geometry.run, stage.group % stage.geometry.run},
        split_(stage.tile.split),
        teams_(k_.threads() / split_),
        team_(k_.Thread() / split_),
        largest_(k_.Variable(LeastLogit(k_), 1)),
        total_(k_.Variable(k_.Literal(0), 1)) {
    const int64_t depth = TermsOf(stage.graph, stage.graph[attention_.scores]);
    for (int i = 0; i < DivideUp(depth, int64_t{kLanes} * split_); ++i) {
      queries_.push_back(Load(attention_.scores, 0, -1, query_.row, FeatureOf(i)));
    }
    for (int i = 0; i < DivideUp(stage.geometry.vectors, split_); ++i) {
      sums_.push_back(k_.Variable(k_.Literal(0), kLanes));
    }
  }

  void Emit() {
    k_.ForUpTo(CountKeySteps(stage_, query_, int64_t{teams_} * kLanes),
               [&](const Index& step) { AddKeys((step * teams_ + team_) * kLanes); });
    MergeTeams();
    k_.If(Condition::Less(team_, 1), [&] {
      Normalise(stage_, query_, total_, sums_);
      std::vector<Cell> cells;
      for (int i = 0; i < std::ssize(sums_); ++i) {
        const Cell& cell =
            cells.emplace_back(stage_.CellAt({query_.outer, query_.row, FeatureOf(i) / kLanes}));
        const Expr result = cell.place.is_vector ? sums_[i] : KernelBuilder::Lane(sums_[i], 0);
        stage_.evaluator.Bind(attention_.result, cell.place, result);
      }
      stage_.WriteResults(cells, stage_.fusion.domain);
    });
  }

 private:
  Index FeatureOf(int vector) const { return (k_.Thread() % split_ + vector * split_) * kLanes; }

  // Four features, or zeros past an end.
  Expr Load(NodeId product, int operand, int axis, const Index& row, const Index& column) {
    const Node& node = stage_.graph[product];
    return ComputeRun(stage_, {node.operands[operand], node.rank() + axis},
                      {InOperand(stage_, product, operand, query_, row, column)});
  }

  Expr SumOfLanes(const Expr& vector) {
    return k_.Instantiate({"($0 + $1) + ($2 + $3)"}, ValueType::kFloat,
                          {KernelBuilder::Lane(vector, 0), KernelBuilder::Lane(vector, 1),
                           KernelBuilder::Lane(vector, 2), KernelBuilder::Lane(vector, 3)});
  }

  Expr Weight(const Expr& logit, const Expr& largest) {
    return k_.Apply(ScalarOp::kExp, {k_.Apply(ScalarOp::kSub, {logit, largest})});
  }

  // Makes the sums relative to a logit that is no smaller than theirs.
  void Rescale(const Expr& largest) {
    const Expr decay = Weight(largest_, largest);
    k_.Assign(largest_, largest);
    k_.Assign(total_, k_.Apply(ScalarOp::kMul, {total_, decay}));
    for (const Expr& sum : sums_) k_.Assign(sum, k_.Apply(ScalarOp::kMul, {sum, decay}));
  }

  // The thread's part of four keys' scores.
  Expr PartialScores(const Index& first) {
    std::array<Expr, kLanes> scores;
    for (int key = 0; key < kLanes; ++key) {
      const Expr products = k_.Variable(k_.Literal(0), kLanes);
      for (int i = 0; i < std::ssize(queries_); ++i) {
        k_.MultiplyAdd(products, queries_[i],
                       Load(attention_.scores, 1, -2, FeatureOf(i), first + key));
      }
      scores[key] = SumOfLanes(products);
    }
    return k_.Pack(scores);
  }

  // Keys past the last have minus infinity.
  std::array<Expr, kLanes> Logits(const Index& first, const Expr& scores) {
    const int64_t keys = stage_.graph[attention_.scores].shape.back();
    Place place = PlaceOf(stage_, attention_.logits, query_,
                          Clamp(first / kLanes, 0, (keys - 1) / kLanes) * kLanes);
    place.is_vector = true;
    const Expr all =
        stage_.evaluator.ValueGiven(attention_.logits, place, {{attention_.scores, scores}});
    std::array<Expr, kLanes> logits;
    for (int key = 0; key < kLanes; ++key) {
      logits[key] = k_.Select(Condition::Less(first + key, keys), KernelBuilder::Lane(all, key),
                              k_.Literal(-std::numeric_limits<double>::infinity()));
    }
    return logits;
  }

  void AddKeys(const Index& first) {
    const auto value = [&](int key, int vector) {
      return Load(attention_.result, 1, -1, first + key, FeatureOf(vector));
    };
    std::vector<Expr> scores = {PartialScores(first)};
    // With registers to spare, the values are on their way while the scores are summed.
    const int vectors = static_cast<int>(sums_.size());
    if (8 * vectors <= k_.traits().vector_registers / 2) {
      for (int i = 0; i < kLanes * vectors; ++i) value(i / vectors, i % vectors);
    }
    CombineAmong(k_, split_, scores, [&](const Expr& a, const Expr& b) {
      return k_.Apply(ScalarOp::kAdd, {a, b});
    });
    const std::array<Expr, kLanes> logits = Logits(first, scores[0]);
    Expr largest = largest_;
    for (const Expr& logit : logits) largest = LargerLogit(k_, largest, logit);
    Rescale(largest);
    const Expr weights = Weight(k_.Pack(logits), largest);
    k_.Assign(total_, k_.Apply(ScalarOp::kAdd, {total_, SumOfLanes(weights)}));
    for (int i = 0; i < kLanes * vectors; ++i) {
      k_.MultiplyAdd(sums_[i % vectors], KernelBuilder::Lane(weights, i / vectors),
                     value(i / vectors, i % vectors));
    }
  }

  // Leaves the first team with the sums of all.
  void MergeTeams() {
    constexpr int kRadix = 8;
    const SharedArray parts = k_.Shared(ValueType::kFloat, 0, stage_.work.scratch);
    const auto at = [&](int vector, int teams_further) {
      return Clamp(k_.Thread() + teams_further * split_, 0, k_.threads() - 1) +
             vector * k_.threads();
    };
    for (int left = teams_; left > 1;) {
      const int merged = std::min(left, kRadix);
      k_.If(Condition::Less(team_, left), [&] {
        k_.Store(parts, at(0, 0), k_.Pack({largest_, total_, total_, total_}));
        for (int i = 0; i < std::ssize(sums_); ++i) k_.Store(parts, at(i + 1, 0), sums_[i]);
      });
      k_.Barrier();
      left /= merged;
      k_.If(Condition::Less(team_, left), [&] {
        Expr largest = largest_;
        for (int other = 1; other < merged; ++other) {
          largest = LargerLogit(k_, largest, k_.Load(parts, at(0, other * left), 1));
        }
        Rescale(largest);
        const auto add = [&](const Index& other) {
          const auto load = [&](int vector) {
            return k_.Load(parts, at(vector, 0) + (other + 1) * (int64_t{left} * split_), kLanes);
          };
          const Expr theirs = load(0);
          const Expr weight = Weight(KernelBuilder::Lane(theirs, 0), largest);
          k_.MultiplyAdd(total_, weight, KernelBuilder::Lane(theirs, 1));
          for (int i = 0; i < std::ssize(sums_); ++i) k_.MultiplyAdd(sums_[i], weight, load(i + 1));
        };
        k_.For(merged - 1, add, UnrolledSteps(k_.traits(), 2 * std::ssize(sums_) + 1));
      });
    }
  }

  Stage& stage_;
  KernelBuilder& k_;
  const Attention& attention_;
  const Query query_;
  const int split_;
  const int teams_;
  const Index team_;
  const Expr largest_, total_;
  std::vector<Expr> queries_, sums_;
};

}  // namespace

void EmitQueryAttention(Stage& stage) { QueryAttention(stage).Emit(); }

}  // namespace kiln
