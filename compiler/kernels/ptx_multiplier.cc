// Warps and warp groups on NVIDIA's matrix cores. Both leave their sums in the same fragments.
#include <limits>

#include "compiler/codegen/packed_words.h"
#include "compiler/codegen/ptx.h"
#include "compiler/kernels/multiplier.h"

namespace kiln {
namespace {

// Of one instruction.
constexpr int kChunksInDepth = 2;
constexpr int kFragmentRows = 16;
constexpr int kFragmentColumns = 8;

class FragmentMultiplier : public RowMultiplier {
 public:
  FragmentMultiplier(KernelBuilder& k, const BlockLayout& layout, int columns)
      : k_(k),
        ptx_(PtxOf(k)),
        instruction_(layout.instruction),
        down_(layout.block.rows / layout.teams_down() / instruction_.rows),
        across_(columns / layout.block.across / kFragmentColumns),
        first_row_(k.Thread() / instruction_.team / layout.block.across * down_ *
                   instruction_.rows),
        first_column_(k.Thread() / instruction_.team % layout.block.across * across_ *
                      kFragmentColumns),
        sums_(Zeros(down_ * across_)) {}

  void Add(const Panel& left, const Panel& right, RightRows form,
           absl::FunctionRef<void()> meanwhile) override {
    Multiply(left, right, form, /*adds=*/true, meanwhile);
  }

  void Spill(const Panel& to, const Index& first_row) override {
    for (int row = 0; row < rows(); ++row) {
      const Index local = RowOf(row) - first_row;
      k_.If(Condition::Within(local, to.rows), [&] {
        Index pair = to.At(k_, local, first_column_ / kLanes) * 2 + Member();
        for (const SumFragment& sums : SumsOf(row / 2)) {
          StoreSharedPair(k_, pair, sums[row % 2 * 2], sums[row % 2 * 2 + 1]);
          pair = pair + kQuadMembers;
        }
      });
    }
  }

  int rows() const override { return 2 * down_; }
  int vectors() const override { return across_ / 2; }
  int sharers() const override { return kQuadMembers; }
  Index RowOf(int row) const override {
    return FirstRowOf(row / 2) + k_.Thread() % instruction_.team / kWarp * kFragmentRows +
           row % 2 * kQuads + Quad();
  }
  Index VectorOf(int vector) const override { return Member() + vector * kQuadMembers; }

  // A thread's pairs in two neighbouring fragments make a vector.
  Index KeyIn(const Index& panel_row) const override {
    const Coordinates at = Unflatten(panel_row % 16, Shape{2, kQuadMembers, 2});
    return panel_row / 16 * 16 + at[1] * kLanes + at[0] * 2 + at[2];
  }

  void Score(const Panel& queries, const Panel& keys,
             absl::FunctionRef<void()> meanwhile) override {
    Multiply(queries, keys, RightRows::kOneColumn, /*adds=*/false, meanwhile);
    Await(0);
  }

  Expr Scores(int row, int vector) override {
    const auto pair = SumsOf(row / 2).subspan(2 * static_cast<size_t>(vector));
    const int first = row % 2 * 2;
    return k_.Pack({pair[0][first], pair[0][first + 1], pair[1][first], pair[1][first + 1]});
  }

  std::vector<Expr> SumsIn(int row) const override {
    std::vector<Expr> held;
    for (const SumFragment& sums : SumsOf(row / 2))
      held.insert(held.end(), {sums[row % 2 * 2], sums[row % 2 * 2 + 1]});
    return held;
  }

 protected:
  virtual void Multiply(const Panel& left, const Panel& right, RightRows form, bool adds,
                        absl::FunctionRef<void()> meanwhile) = 0;

  Index Quad() const { return k_.Thread() % kWarp / kQuadMembers; }
  Index Member() const { return k_.Thread() % kQuadMembers; }
  Index FirstRowOf(int down) const { return first_row_ + down * instruction_.rows; }
  std::span<const SumFragment> SumsOf(int down) const {
    return std::span(sums_).subspan(static_cast<size_t>(down) * across_, across_);
  }

  std::vector<SumFragment> Zeros(int count) {
    const Expr zero = k_.Literal(
        0, instruction_.factors == Factors::kBytes ? ValueType::kInt : ValueType::kFloat);
    std::vector<SumFragment> fragments(count);
    for (SumFragment& fragment : fragments) {
      for (Expr& sum : fragment) sum = k_.Variable(zero, 1);
    }
    return fragments;
  }

  // The weights of 16 keys, for the upper and the lower row of a fragment.
  std::array<Expr, 2> WeightsOf(std::span<const Expr> weights, int down, int vector) const {
    const size_t per_row = weights.size() / rows();
    return {weights[per_row * 2 * down + vector], weights[per_row * (2 * down + 1) + vector]};
  }

  LeftFragment AsHalves(const std::array<Expr, 2>& weights) {
    const std::array<Expr, 2> upper = PackHalves(k_, weights[0]);
    const std::array<Expr, 2> lower = PackHalves(k_, weights[1]);
    return {upper[0], lower[0], upper[1], lower[1]};
  }

  KernelBuilder& k_;
  const Ptx& ptx_;
  const MatrixInstruction instruction_;
  // The fragments that a team has.
  const int down_;
  const int across_;
  const Index first_row_;
  const Index first_column_;
  const std::vector<SumFragment> sums_;
};

class WarpMultiplier final : public FragmentMultiplier {
 public:
  using FragmentMultiplier::FragmentMultiplier;

  void AddWeighted(std::span<const Expr> weights, const Panel& values) override {
    for (int vector = 0; vector < std::ssize(weights) / rows(); ++vector) {
      std::vector<Operands> depths(has_floats() ? 2 : 1);
      for (int part = 0; part < std::ssize(depths); ++part) {
        const int first_key = 16 * vector + 8 * part;
        for (int down = 0; down < down_; ++down) {
          const std::array<Expr, 2> pair = WeightsOf(weights, down, vector);
          depths[part].left.push_back(has_floats() ? AsFloats(pair, part) : AsHalves(pair));
        }
        // The weights that a thread holds are those of neighbouring rows of values.
        depths[part].right = has_floats() ? LoadFloats(values, Member() * 2 + first_key, 1)
                                          : LoadHalves(values, first_key);
      }
      AddProducts(depths);
    }
  }

 private:
  // For the depth of one instruction.
  struct Operands {
    std::vector<LeftFragment> left;
    std::vector<RightFragment> right;
  };

  bool has_floats() const { return instruction_.factors == Factors::kFloats; }

  void Multiply(const Panel& left, const Panel& right, RightRows form, bool adds,
                absl::FunctionRef<void()> meanwhile) override {
    meanwhile();
    for (const SumFragment& sums : std::span(sums_).first(adds ? 0 : sums_.size())) {
      for (const Expr& sum : sums) k_.Assign(sum, k_.Literal(0));
    }
    const int parts = has_floats() ? 2 : 1;
    const auto add_depths = [&](const Index& step) {
      std::vector<Operands> depths;
      depths.reserve(parts);
      for (int part = 0; part < parts; ++part)
        depths.push_back(Load(left, right, form, (step * parts + part) * kChunksInDepth));
      AddProducts(depths);
    };
    k_.For(left.chunks / kChunksInDepth / parts, add_depths, has_floats() ? 2 : 4);
  }

  Operands Load(const Panel& left, const Panel& right, RightRows form, const Index& chunk) {
    Operands loaded;
    for (int down = 0; down < down_; ++down) {
      const auto vector_of = [&](const Index& number) {
        return left.At(k_, FirstRowOf(down) + number % kFragmentRows,
                       chunk + number / kFragmentRows);
      };
      loaded.left.push_back(ptx_.LoadMatrices(k_, vector_of, /*transposes=*/false));
    }
    const Index depth = chunk * ElementsInChunk(instruction_.factors);
    if (form == RightRows::kOneDepth) {
      loaded.right = has_floats() ? LoadFloats(right, depth + Member(), kQuadMembers)
                                  : LoadHalves(right, depth);
      return loaded;
    }
    loaded.right = LoadPairs(/*transposes=*/false, [&](const Index& column, const Index& number) {
      return right.At(k_, column + number / 16 * kFragmentColumns + number % 8,
                      chunk + number / 8 % 2);
    });
    return loaded;
  }

  // Loads two fragments at a time. `vector_of` has their first column, too.
  std::vector<RightFragment> LoadPairs(
      bool transposes, absl::FunctionRef<Index(const Index&, const Index&)> vector_of) {
    std::vector<RightFragment> fragments;
    for (int i = 0; i < across_; i += 2) {
      const auto [a, b, c, d] = ptx_.LoadMatrices(
          k_,
          [&](const Index& number) {
            return vector_of(first_column_ + i * kFragmentColumns, number);
          },
          transposes);
      fragments.insert(fragments.end(), {{a, b}, {c, d}});
    }
    return fragments;
  }

  std::vector<RightFragment> LoadHalves(const Panel& right, const Index& first_row) {
    return LoadPairs(/*transposes=*/true, [&](const Index& column, const Index& number) {
      return right.At(k_, first_row + number % 16, column / kFragmentColumns + number / 16);
    });
  }

  // From a row and the one `apart` below it.
  std::vector<RightFragment> LoadFloats(const Panel& right, const Index& row, int apart) {
    std::vector<RightFragment> fragments(across_);
    for (int i = 0; i < across_; ++i) {
      for (int word = 0; word < 2; ++word) {
        const Index start = right.At(k_, row + word * apart, 0) * kLanes;
        fragments[i][word] =
            LoadSharedWord(k_, start + first_column_ + i * kFragmentColumns + Quad());
      }
    }
    return fragments;
  }

  LeftFragment AsFloats(const std::array<Expr, 2>& weights, int part) {
    LeftFragment words;
    for (int i = 0; i < kLanes; ++i) {
      words[i] =
          k_.Reinterpret(KernelBuilder::Lane(weights[i % 2], 2 * part + i / 2), ValueType::kInt);
    }
    return words;
  }

  void AddProducts(const std::vector<Operands>& depths) {
    if (has_floats()) return AddFloatProducts(depths);
    for (int down = 0; down < down_; ++down)
      ptx_.Multiply(k_, instruction_.factors, depths[0].left[down], depths[0].right, SumsOf(down));
  }

  // Cuts a float after the 11 digits that the cores take, and returns the rest.
  Expr SplitOff(Expr& word) {
    constexpr int32_t kUpperBits = ~0x1fff;
    const Expr whole = k_.Reinterpret(word, ValueType::kFloat);
    word = k_.Apply(ScalarOp::kAnd, {word, k_.Literal(kUpperBits, ValueType::kInt)});
    const Expr rest = k_.Apply(ScalarOp::kSub, {whole, k_.Reinterpret(word, ValueType::kFloat)});
    return k_.Reinterpret(rest, ValueType::kInt);
  }

  // Three products of the parts have about the digits of one product of floats. The cores round
  // their sums towards zero, so those are kept short and added up outside.
  void AddFloatProducts(std::vector<Operands> upper) {
    std::vector<Operands> lower = upper;
    for (size_t part = 0; part < upper.size(); ++part) {
      const auto split = [&](auto& kept, auto& rests) {
        for (size_t i = 0; i < kept.size(); ++i) {
          for (size_t word = 0; word < kept[i].size(); ++word)
            rests[i][word] = SplitOff(kept[i][word]);
        }
      };
      split(upper[part].left, lower[part].left);
      split(upper[part].right, lower[part].right);
    }
    for (int down = 0; down < down_; ++down) {
      const std::vector<SumFragment> terms = Zeros(across_);
      const auto add = [&](const std::vector<Operands>& left, const std::vector<Operands>& right) {
        for (size_t part = 0; part < left.size(); ++part)
          ptx_.Multiply(k_, Factors::kFloats, left[part].left[down], right[part].right, terms);
      };
      add(lower, upper);
      add(upper, lower);
      // An infinite factor has made these NaN. The third product has the right answer for it.
      const Expr lowest = k_.Literal(std::numeric_limits<float>::lowest());
      for (const SumFragment& fragment : terms) {
        for (const Expr& term : fragment)
          k_.Assign(term, k_.Instantiate({"fmax($0, $1)"}, term.type, {term, lowest}));
      }
      add(upper, upper);
      for (int i = 0; i < across_ * kLanes; ++i) {
        const Expr& sum = SumsOf(down)[i / kLanes][i % kLanes];
        k_.Assign(sum, k_.Apply(ScalarOp::kAdd, {sum, terms[i / kLanes][i % kLanes]}));
      }
    }
  }
};

class WarpGroupMultiplier final : public FragmentMultiplier {
 public:
  using FragmentMultiplier::FragmentMultiplier;

  void Await(int pending) override { ptx_.AwaitProducts(k_, pending, sums_); }

  void AddWeighted(std::span<const Expr> weights, const Panel& values) override {
    std::vector<WarpGroupProduct> products;
    for (int vector = 0; vector < std::ssize(weights) / rows(); ++vector) {
      for (int down = 0; down < down_; ++down) {
        products.push_back({.left = AsHalves(WeightsOf(weights, down, vector)),
                            .right = Describe(values, 16 * vector, 0),
                            .has_rows_of_depth = true,
                            .sums = SumsOf(down)});
      }
    }
    ptx_.Start(k_, products);
    Await(0);
  }

 private:
  static MatrixDescriptor Describe(const Panel& panel, const Index& row, const Index& chunk) {
    return {
        panel.offset + (chunk / panel.pitch * panel.rows + row) * panel.pitch + chunk % panel.pitch,
        panel.pitch, int64_t{panel.rows} * panel.pitch};
  }

  void Multiply(const Panel& left, const Panel& right, RightRows form, bool adds,
                absl::FunctionRef<void()> meanwhile) override {
    const int in_chunk = ElementsInChunk(instruction_.factors);
    const bool has_rows_of_depth = form == RightRows::kOneDepth;
    std::vector<WarpGroupProduct> products;
    for (int chunk = 0; chunk < left.chunks; chunk += kChunksInDepth) {
      const MatrixDescriptor columns =
          has_rows_of_depth ? Describe(right, chunk * in_chunk, first_column_ / in_chunk)
                            : Describe(right, first_column_, chunk);
      for (int down = 0; down < down_; ++down) {
        products.push_back({instruction_.factors, Describe(left, FirstRowOf(down), chunk), columns,
                            has_rows_of_depth, adds || chunk > 0, SumsOf(down)});
      }
    }
    ptx_.Start(k_, products);
    meanwhile();
  }
};

}  // namespace

std::unique_ptr<RowMultiplier> MakePtxMultiplier(KernelBuilder& k, const BlockLayout& layout,
                                                 int columns) {
  if (layout.block.unit == MatrixUnit::kWarp)
    return std::make_unique<WarpMultiplier>(k, layout, columns);
  return std::make_unique<WarpGroupMultiplier>(k, layout, columns);
}

}  // namespace kiln
