// Each thread multiplies floats for a tile of its own. Neighbouring threads take neighbouring
// vectors and then neighbouring rows, so a tile's cells lie far apart.
#include "compiler/kernels/multiplier.h"

namespace kiln {
namespace {

class PlainMultiplier final : public RowMultiplier {
 public:
  PlainMultiplier(KernelBuilder& k, const BlockLayout& layout, int columns)
      : k_(k),
        layout_(layout),
        rows_(layout.block.rows / layout.teams_down()),
        vectors_(columns / kLanes / layout.block.across) {
    for (int i = 0; i < rows_ * vectors_; ++i) sums_.push_back(k.Variable(k.Literal(0), kLanes));
  }

  void Add(const Panel& left, const Panel& right, RightRows /*form*/,
           absl::FunctionRef<void()> meanwhile) override {
    meanwhile();
    AddRows(left, right, [](const Index& chunk, int lane) { return chunk * kLanes + lane; });
  }

  void Spill(const Panel& to, const Index& first_row) override {
    for (int row = 0; row < rows_; ++row) {
      const Index local = RowOf(row) - first_row;
      k_.If(Condition::Within(local, to.rows), [&] {
        for (int vector = 0; vector < vectors_; ++vector) {
          const Expr bits = k_.Reinterpret(Scores(row, vector), ValueType::kInt);
          k_.Store(kPanels, to.At(k_, local, VectorOf(vector)), bits);
        }
      });
    }
  }

  int rows() const override { return rows_; }
  int vectors() const override { return vectors_; }
  int sharers() const override { return layout_.block.across; }
  Index RowOf(int row) const override {
    return k_.Thread() / sharers() + row * layout_.teams_down();
  }
  Index VectorOf(int vector) const override { return k_.Thread() % sharers() + vector * sharers(); }

  Index KeyIn(const Index& panel_row) const override {
    return panel_row % key_vectors() * kLanes + panel_row / key_vectors();
  }

  void Score(const Panel& queries, const Panel& keys,
             absl::FunctionRef<void()> meanwhile) override {
    meanwhile();
    for (const Expr& sum : sums_) k_.Assign(sum, k_.Literal(0));
    ForEachChunk(queries, [&](const Index& chunk, const std::vector<Expr>& left) {
      for (int column = 0; column < vectors_ * kLanes; ++column) {
        const Expr key = Load(keys, RowOfKey(VectorOf(column / kLanes), column % kLanes), chunk);
        for (int product = 0; product < rows_ * kLanes; ++product) {
          const int row = product % rows_;
          const int lane = product / rows_;
          k_.MultiplyAdd(KernelBuilder::Lane(Scores(row, column / kLanes), column % kLanes),
                         KernelBuilder::Lane(left[row], lane), KernelBuilder::Lane(key, lane));
        }
      }
    });
  }

  Expr Scores(int row, int vector) override { return sums_[row * vectors_ + vector]; }

  std::vector<Expr> SumsIn(int row) const override {
    const auto first = sums_.begin() + int64_t{row} * vectors_;
    return {first, first + vectors_};
  }

  void AddWeighted(std::span<const Expr> weights, const Panel& values) override {
    const int per_row = key_vectors() / sharers();
    for (int i = 0; i < std::ssize(weights); ++i) {
      const Expr bits = k_.Reinterpret(weights[i], ValueType::kInt);
      k_.Store(kPanels, layout_.weights.At(k_, RowOf(i / per_row), VectorOf(i % per_row)), bits);
    }
    k_.Barrier();
    AddRows(layout_.weights, values,
            [&](const Index& chunk, int lane) { return RowOfKey(chunk, lane); });
  }

 private:
  int key_vectors() const { return layout_.block.columns / kLanes; }
  Index RowOfKey(const Index& vector, int lane) const { return vector + lane * key_vectors(); }

  Expr Load(const Panel& panel, const Index& row, const Index& chunk) {
    return k_.Reinterpret(k_.Load(kPanels, panel.At(k_, row, chunk), kLanes), ValueType::kFloat);
  }

  // `body` gets that chunk of each of the thread's rows.
  void ForEachChunk(const Panel& left,
                    absl::FunctionRef<void(const Index&, const std::vector<Expr>&)> body) {
    const auto step = [&](const Index& chunk) {
      std::vector<Expr> chunks(rows_);
      for (int row = 0; row < rows_; ++row) chunks[row] = Load(left, RowOf(row), chunk);
      body(chunk, chunks);
    };
    k_.For(left.chunks, step, UnrolledSteps(k_.traits(), (rows_ + kLanes * vectors_) / 2));
  }

  // `row_of` gives the row of `right` that a lane of a chunk of `left` is multiplied with.
  void AddRows(const Panel& left, const Panel& right,
               absl::FunctionRef<Index(const Index&, int)> row_of) {
    ForEachChunk(left, [&](const Index& chunk, const std::vector<Expr>& inputs) {
      for (int lane = 0; lane < kLanes; ++lane) {
        for (int vector = 0; vector < vectors_; ++vector) {
          const Expr weights = Load(right, row_of(chunk, lane), VectorOf(vector));
          for (int row = 0; row < rows_; ++row)
            k_.MultiplyAdd(Scores(row, vector), KernelBuilder::Lane(inputs[row], lane), weights);
        }
      }
    });
  }

  KernelBuilder& k_;
  const BlockLayout& layout_;
  const int rows_;
  const int vectors_;
  std::vector<Expr> sums_;
};

}  // namespace

std::unique_ptr<RowMultiplier> MakePlainMultiplier(KernelBuilder& k, const BlockLayout& layout,
                                                   int columns) {
  return std::make_unique<PlainMultiplier>(k, layout, columns);
}

}  // namespace kiln
