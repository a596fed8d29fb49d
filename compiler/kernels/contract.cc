// Convolutions and matrix products as one implicit GEMM: a row is an output position, a column is a
// vector of output channels, and the depth runs over the window's taps and the input channels.
#include "compiler/kernels/families.h"

namespace kiln {
namespace {

class Contraction {
 public:
  Contraction(Stage& stage, std::span<const Cell> cells)
      : stage_(stage),
        k_(stage.builder),
        cells_(cells),
        conv_(stage.anchor().As<op::Conv>()),
        left_(stage.anchor().operands[0]),
        right_(stage.anchor().operands[1]),
        depth_(stage.graph[right_].shape.end()[-2]) {}

  std::vector<Expr> Sum(const Index& part) {
    for (const Cell& cell : cells_) sums_.push_back(k_.Variable(k_.Literal(0), cell.place.lanes()));
    const Ints window = conv_ != nullptr ? conv_->window.size : Ints();
    const int64_t blocks = depth_ / kLanes;
    const int split = stage_.tile.split;
    const int64_t steps = DivideUp(blocks, split);
    const int64_t unrolled = UnrolledSteps(stage_.tile.rows + kLanes * stage_.tile.columns);

    const auto add_tap = [&](const Index& number) {
      const Coordinates tap = Unflatten(number, window);
      const auto add_step = [&](const Index& step) {
        const Index block = step * split + part;
        k_.If(Condition::Less(block, blocks),
              [&] { AddBlock(tap, Clamp(block, 0, blocks - 1) * kLanes, kLanes); });
      };
      k_.For(steps, add_step, unrolled);
      if (depth_ % kLanes == 0) return;
      k_.If(Condition::Less(split - 2, part),
            [&] { AddBlock(tap, blocks * kLanes, static_cast<int>(depth_ % kLanes)); });
    };
    k_.For(ElementCount(window), add_tap, std::max<int64_t>(unrolled / (steps + 1), 1));
    return sums_;
  }

 private:
  // Adds the products of `count` input channels from `first`, which lie in one vector.
  void AddBlock(const Coordinates& tap, const Index& first, int count) {
    const int columns = stage_.tile.columns;
    std::vector<Expr> inputs;
    for (size_t row = 0; row < cells_.size(); row += columns) {
      inputs.push_back(Input(cells_[row].place, tap, first));
    }
    for (int lane = 0; lane < count; ++lane) {
      for (int column = 0; column < columns; ++column) {
        const Expr weights = Weights(cells_[column].place, tap, first + lane);
        for (size_t row = 0; row < inputs.size(); ++row) {
          k_.MultiplyAdd(sums_[row * columns + column], KernelBuilder::Lane(inputs[row], lane),
                         weights);
        }
      }
    }
  }

  Expr Input(const Place& output, const Coordinates& tap, const Index& channel) {
    Place place = conv_ != nullptr ? UnderWindow(conv_->window, output, tap) : output;
    place.is_vector = true;
    place.at.back() = channel;
    if (conv_ == nullptr) return stage_.evaluator.Value(left_, place);
    const int64_t outputs_per_group = stage_.anchor().shape.back() / conv_->groups;
    place.at.back() = output.at.back() / outputs_per_group * depth_ + channel;
    return stage_.evaluator.ValueOr(left_, place, 0);
  }

  Expr Weights(const Place& output, const Coordinates& tap, const Index& channel) {
    Place place = output;
    std::ranges::copy(tap, place.at.begin());
    place.at.end()[-2] = channel;
    return stage_.evaluator.Value(right_, place);
  }

  Stage& stage_;
  KernelBuilder& k_;
  const std::span<const Cell> cells_;
  const op::Conv* const conv_;
  const NodeId left_, right_;
  const int64_t depth_;
  std::vector<Expr> sums_;
};

}  // namespace

std::vector<Expr> Contract(Stage& stage, std::span<const Cell> cells, const Index& part) {
  return Contraction(stage, cells).Sum(part);
}

}  // namespace kiln
