// The twin of contract.cc on matrix cores, for an ungrouped contraction whose depth is whole
// vectors. Operands still come from the evaluator, so fused prologues and chains work as ever. A
// thread loads vectors of weights, and each of their four lanes feeds a product of its own.
//
// PTX gives a quad's member m the depths 2m, 2m + 1, 2m + 8 and 2m + 9. Here it brings 4m to 4m + 3
// of both operands, which leaves the sum as it is.
#include "compiler/codegen/packed_words.h"
#include "compiler/codegen/ptx.h"
#include "compiler/kernels/families.h"

namespace kiln {
namespace {

using Lanes = std::array<Expr, kLanes>;

class MatrixContraction {
 public:
  MatrixContraction(Stage& stage, std::span<const Cell> cells, Index first_vector)
      : stage_(stage),
        k_(stage.builder),
        cells_(cells),
        columns_(stage.tile.columns),
        blocks_(ContractedDepth(stage) / kLanes),
        first_vector_(std::move(first_vector)),
        sums_(cells.size()) {}

  std::vector<Expr> Sum(const Index& part) {
    for (Lanes& lanes : sums_) {
      for (Expr& lane : lanes) lane = k_.Variable(k_.Literal(0), 1);
    }
    const Ints window = ContractedWindow(stage_);
    const int split = stage_.tile.split;
    const int64_t steps = DivideUp(blocks_, int64_t{split} * kQuadMembers);
    const auto add_step = [&](const Index& number) {
      const Index block =
          ((number % steps) * split + part) * kQuadMembers + k_.Thread() % kQuadMembers;
      AddBlock(Unflatten(number / steps, window), block);
    };
    k_.For(ElementCount(window) * steps, add_step,
           UnrolledSteps(k_.traits(), stage_.tile.rows + 2 * columns_));

    std::vector<Expr> vectors;
    vectors.reserve(sums_.size());
    for (const Lanes& lanes : sums_) vectors.push_back(k_.Pack(lanes));
    return vectors;
  }

 private:
  // A thread whose block lies past the end still takes part, with zeros.
  void AddBlock(const Coordinates& tap, const Index& block) {
    const Index channel = Clamp(block, 0, blocks_ - 1) * kLanes;
    const auto or_zero = [&](const Expr& value) {
      return k_.Select(Condition::Less(block, blocks_), value, k_.Literal(0));
    };
    std::vector<RightFragment> inputs;
    for (size_t cell = 0; cell < cells_.size(); cell += columns_) {
      inputs.push_back(
          PackHalves(k_, or_zero(ContractedInputs(stage_, cells_[cell].place, tap, channel))));
    }
    for (int column = 0; column < columns_; column += 2) {
      const Index vector =
          first_vector_ + column / 2 * kQuads + k_.Thread() / kQuadMembers % kQuads;
      Place place = cells_[0].place;
      place.at.back() = Clamp(vector, 0, stage_.geometry.vectors - 1) * kLanes;
      Lanes weights;
      for (int i = 0; i < kLanes; ++i) {
        weights[i] = or_zero(ContractedWeights(stage_, place, tap, channel + i));
      }
      for (int lane = 0; lane < kLanes; ++lane) Multiply(inputs, weights, column, lane);
    }
  }

  void Multiply(const std::vector<RightFragment>& inputs, const Lanes& weights, int column,
                int lane) {
    Lanes depths;
    for (int i = 0; i < kLanes; ++i) depths[i] = KernelBuilder::Lane(weights[i], lane);
    const RightFragment right = PackHalves(k_, k_.Pack(depths));
    for (size_t row = 0; row < inputs.size(); row += 2) {
      const size_t upper = row * columns_ + column;
      const size_t lower = upper + columns_;
      const SumFragment sums = {sums_[upper][lane], sums_[upper + 1][lane], sums_[lower][lane],
                                sums_[lower + 1][lane]};
      AssembledPtx().Multiply(
          k_, Factors::kHalves,
          {inputs[row][0], inputs[row + 1][0], inputs[row][1], inputs[row + 1][1]}, {&right, 1},
          {&sums, 1});
    }
  }

  Stage& stage_;
  KernelBuilder& k_;
  const std::span<const Cell> cells_;
  const int columns_;
  const int64_t blocks_;
  const Index first_vector_;
  std::vector<Lanes> sums_;
};

}  // namespace

std::vector<Expr> ContractOnMatrixCores(Stage& stage, std::span<const Cell> cells,
                                        const Index& part, const Index& first_vector) {
  return MatrixContraction(stage, cells, first_vector).Sum(part);
}

}  // namespace kiln
