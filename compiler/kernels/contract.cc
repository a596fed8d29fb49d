// Convolutions and matrix products as one implicit GEMM: a row is an output position, a column is a
// vector of output channels, and the depth runs over the window's taps and the input channels.
#include <numeric>

#include "compiler/codegen/packed_words.h"
#include "compiler/kernels/families.h"
#include "compiler/kernels/nibbles.h"
#include "compiler/kernels/runs.h"
#include "compiler/partition/bytes.h"

namespace kiln {
namespace {

// The blocks of four channels in a run of half multiply-adds. Each run costs a conversion and a
// float addition, and its rounding errors grow with its length.
constexpr int64_t kBlocksInHalfRun = 4;

class Contraction {
 public:
  Contraction(Stage& stage, std::span<const Cell> cells)
      : stage_(stage), k_(stage.builder), cells_(cells), depth_(ContractedDepth(stage)) {}

  std::vector<Expr> Sum(const Index& part) {
    const Expr zero = k_.Literal(0, stage_.anchor().type);
    for (const Cell& cell : cells_) sums_.push_back(k_.Variable(zero, cell.place.lanes()));
    if (MultipliesNibbles(stage_.slots.partition(), stage_.fusion)) return SumNibbles(part);
    const Ints window = ContractedWindow(stage_);
    const int64_t blocks = depth_ / kLanes;
    const int split = stage_.tile.split;
    const int64_t steps = DivideUp(blocks, split);
    const int64_t unrolled =
        UnrolledSteps(k_.traits(), stage_.tile.rows + kLanes * stage_.tile.columns);

    const int64_t run = stage_.fusion.sums_runs_in_halves ? std::min(kBlocksInHalfRun, steps) : 1;

    const auto add_tap = [&](const Index& number) {
      const Coordinates tap = Unflatten(number, window);
      const auto add_run = [&](const Index& which) {
        const std::vector<Expr> totals = StartRun();
        for (int64_t step = 0; step < run; ++step) {
          const Index block = (which * run + step) * split + part;
          k_.If(Condition::Less(block, blocks),
                [&] { AddBlock(totals, tap, Clamp(block, 0, blocks - 1) * kLanes, kLanes); });
        }
        FinishRun(totals);
      };
      if (steps > 0) k_.For(DivideUp(steps, run), add_run, DivideUp(unrolled, run));
      if (depth_ % kLanes == 0) return;
      k_.If(Condition::Less(split - 2, part),
            [&] { AddBlock(sums_, tap, blocks * kLanes, static_cast<int>(depth_ % kLanes)); });
    };
    k_.For(ElementCount(window), add_tap,
           std::max<int64_t>(unrolled / std::max<int64_t>(steps, 1), 1));
    return sums_;
  }

 private:
  // A step takes neighbouring words that have one scale, which it applies to their sum.
  std::vector<Expr> SumNibbles(const Index& part) {
    const int split = stage_.tile.split;
    const int64_t words = depth_ / kNibblesInWord;
    const Node& weights = stage_.graph[stage_.anchor().operands[1]];
    const int64_t in_block = weights.As<op::Dequantize>()->block.end()[-2] / kNibblesInWord;
    int64_t run = std::gcd(std::gcd(in_block, words), DivideUp(words, split));
    run = std::gcd(run, int64_t{kLanes});
    const int64_t runs = words / run;
    const int64_t unrolled = UnrolledWords(k_.traits(), stage_.tile);
    const auto add_run = [&](const Index& step) {
      const Index number = step * split + part;
      const Index first = Clamp(number, 0, runs - 1) * (run * kNibblesInWord);
      std::vector<Expr> totals;
      for (const Expr& sum : sums_) totals.push_back(k_.Variable(k_.Literal(0), sum.lanes));
      k_.For(
          run, [&](const Index& word) { AddWord(totals, first + word * kNibblesInWord); },
          std::min(run, unrolled));
      for (size_t i = 0; i < sums_.size(); ++i) {
        const Expr scale =
            ScaleOfNibbles(stage_, WeightsOf(cells_[i % stage_.tile.columns], first));
        const Expr total = k_.Select(Condition::Less(number, runs), totals[i], k_.Literal(0));
        k_.MultiplyAdd(sums_[i], total, scale);
      }
    };
    k_.For(DivideUp(runs, split), add_run, DivideUp(unrolled, run));
    return sums_;
  }

  Place WeightsOf(const Cell& cell, const Index& depth) const {
    return {ContractedWeightsAt(stage_, cell.place, {}, depth), cell.place.is_vector};
  }

  void AddWord(const std::vector<Expr>& totals, const Index& first) {
    const int columns = stage_.tile.columns;
    for (int column = 0; column < columns; ++column) {
      ForEachNibble(stage_, WeightsOf(cells_[column], first), [&](int depth, const Expr& codes) {
        for (size_t cell = 0; cell < cells_.size(); cell += columns) {
          const Expr inputs =
              ContractedInputs(stage_, cells_[cell].place, {}, first + depth / kLanes * kLanes);
          k_.MultiplyAdd(totals[cell + column], KernelBuilder::Lane(inputs, depth % kLanes), codes);
        }
      });
    }
  }

  // What a run's products are added to.
  std::vector<Expr> StartRun() {
    if (!stage_.fusion.sums_runs_in_halves) return sums_;
    std::vector<Expr> totals;
    totals.reserve(sums_.size());
    for (const Expr& sum : sums_)
      totals.push_back(k_.ToHalves(k_.Variable(k_.Literal(0), sum.lanes)));
    return totals;
  }

  void FinishRun(const std::vector<Expr>& totals) {
    if (!stage_.fusion.sums_runs_in_halves) return;
    for (size_t i = 0; i < sums_.size(); ++i) k_.AddHalves(sums_[i], totals[i]);
  }

  // Adds the products of `count` input channels from `first`, which lie in one vector.
  void AddBlock(const std::vector<Expr>& totals, const Coordinates& tap, const Index& first,
                int count) {
    if (stage_.fusion.multiplies_bytes) return AddBytes(tap, first);
    const auto like_totals = [&](const Expr& value) {
      return totals[0].is_half ? k_.ToHalves(value) : value;
    };
    const int columns = stage_.tile.columns;
    std::vector<Expr> inputs;
    for (size_t row = 0; row < cells_.size(); row += columns) {
      inputs.push_back(like_totals(ContractedInputs(stage_, cells_[row].place, tap, first)));
    }
    for (int lane = 0; lane < count; ++lane) {
      for (int column = 0; column < columns; ++column) {
        const Expr weights =
            like_totals(ContractedWeights(stage_, cells_[column].place, tap, first + lane));
        for (size_t row = 0; row < inputs.size(); ++row) {
          k_.MultiplyAdd(totals[row * columns + column], KernelBuilder::Lane(inputs[row], lane),
                         weights);
        }
      }
    }
  }

  // Weights past the last channel are zeros.
  void AddBytes(const Coordinates& tap, const Index& first) {
    const Node& anchor = stage_.anchor();
    const FactorOperand left = {anchor.operands[0], anchor.rank() - 1, Factors::kBytes};
    const int columns = stage_.tile.columns;
    std::vector<Expr> inputs;
    for (size_t row = 0; row < cells_.size(); row += columns) {
      inputs.push_back(
          LoadFourBytes(stage_, left, {ContractedInputsAt(stage_, cells_[row].place, tap, first)}));
    }
    for (int column = 0; column < columns; ++column) {
      const Place& output = cells_[column].place;
      const Expr weights = WordsOfWeights(output, tap, first);
      for (int i = 0; i < output.lanes() * std::ssize(inputs); ++i) {
        const int row = i / output.lanes();
        const int lane = i % output.lanes();
        AddDotProduct(k_, KernelBuilder::Lane(sums_[row * columns + column], lane), inputs[row],
                      KernelBuilder::Lane(weights, lane));
      }
    }
  }

  // For each lane of the output, four channels from `first`.
  Expr WordsOfWeights(const Place& output, const Coordinates& tap, const Index& first) {
    const Node& anchor = stage_.anchor();
    const SlotId id = stage_.fusion.reads.at(anchor.operands[1]);
    if (stage_.slots.partition()[id].order == ByteOrder::kByWords) {
      return stage_.slots.LoadWordsAt(id, {ContractedWeightsAt(stage_, output, tap, first), true});
    }
    const FactorOperand right = {anchor.operands[1], anchor.rank() - 2, Factors::kBytes};
    std::array<Expr, kLanes> words;
    for (int lane = 0; lane < kLanes; ++lane) {
      const Place column = output.Lane(lane, anchor.shape);
      words[lane] = LoadFourBytes(stage_, right, {ContractedWeightsAt(stage_, column, tap, first)});
    }
    return k_.Pack(words);
  }

  Stage& stage_;
  KernelBuilder& k_;
  const std::span<const Cell> cells_;
  const int64_t depth_;
  std::vector<Expr> sums_;
};

}  // namespace

Ints ContractedWindow(const Stage& stage) {
  const auto* conv = stage.anchor().As<op::Conv>();
  return conv != nullptr ? conv->window.size : Ints();
}

int64_t ContractedDepth(const Stage& stage) {
  return stage.graph[stage.anchor().operands[1]].shape.end()[-2];
}

Coordinates ContractedInputsAt(const Stage& stage, const Place& output, const Coordinates& tap,
                               const Index& channel) {
  const Node& anchor = stage.anchor();
  const auto* conv = anchor.As<op::Conv>();
  if (conv == nullptr)
    return InBatchOf(stage.graph[anchor.operands[0]], output, output.at.end()[-2], channel);
  Coordinates at = UnderWindow(conv->window, output, tap).at;
  const Index group = output.at.back() / (anchor.shape.back() / conv->groups);
  at.back() = group * ContractedDepth(stage) + channel;
  return at;
}

Coordinates ContractedWeightsAt(const Stage& stage, const Place& output, const Coordinates& tap,
                                const Index& channel) {
  Coordinates at =
      InBatchOf(stage.graph[stage.anchor().operands[1]], output, channel, output.at.back());
  std::ranges::copy(tap, at.begin());
  return at;
}

Expr ContractedInputs(Stage& stage, const Place& output, const Coordinates& tap,
                      const Index& channel) {
  return stage.evaluator.ValueOr(stage.anchor().operands[0],
                                 {ContractedInputsAt(stage, output, tap, channel), true}, 0);
}

Expr ContractedWeights(Stage& stage, const Place& output, const Coordinates& tap,
                       const Index& channel) {
  return stage.evaluator.Value(
      stage.anchor().operands[1],
      {ContractedWeightsAt(stage, output, tap, channel), output.is_vector});
}

Coordinates InBatchOf(const Node& matrices, const Place& product, const Index& row,
                      const Index& column) {
  Coordinates at = product.at;
  for (int axis = 0; axis < matrices.rank(); ++axis) {
    if (matrices.shape[axis] == 1) at[axis] = 0;
  }
  at.end()[-2] = row;
  at.back() = column;
  return at;
}

std::vector<Expr> Contract(Stage& stage, std::span<const Cell> cells, const Index& part) {
  return Contraction(stage, cells).Sum(part);
}

}  // namespace kiln
