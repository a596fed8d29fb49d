// Pools, depthwise convolutions, and convolutions whose groups are not whole vectors. A tile's rows
// are neighbours along the last spatial axis, so they share the loads under their windows.
#include "compiler/kernels/families.h"

namespace kiln {
namespace {

class Slider {
 public:
  Slider(Stage& stage, std::span<const Cell> cells)
      : stage_(stage),
        k_(stage.builder),
        node_(stage.anchor()),
        conv_(node_.As<op::Conv>()),
        window_(conv_ != nullptr ? conv_->window : node_.As<op::Pool>()->window),
        op_(conv_ != nullptr ? ScalarOp::kAdd : node_.As<op::Pool>()->op) {
    for (const Cell& cell : cells) {
      // Neighbours can share a load only if they name it alike, which clamps would hide.
      Index& x = places_.emplace_back(cell.place).at.end()[-2];
      x = x.Unclamped();
    }
  }

  std::vector<Expr> Slide() {
    const Expr identity = k_.Literal(Identity(op_, node_.type), node_.type);
    for (const Place& place : places_) results_.push_back(k_.Variable(identity, place.lanes()));
    const int64_t width = window_.size.back() <= kWidestUnrolledWindow ? window_.size.back() : 1;
    const int64_t depth = conv_ != nullptr ? stage_.graph[node_.operands[1]].shape.end()[-2] : 1;
    Shape steps = window_.size;
    steps.back() /= width;
    steps.insert(steps.begin(), depth);

    const auto add_taps = [&](const Index& step) {
      Coordinates tap = Unflatten(step, steps);
      const Index channel = tap.front();
      tap.erase(tap.begin());
      for (int64_t i = 0; i < width; ++i) {
        for (size_t row = 0; row < places_.size(); ++row) AddTap(row, tap, channel, depth);
        tap.back() = tap.back() + 1;
      }
    };
    k_.For(ElementCount(steps), add_taps, UnrolledSteps(k_.traits(), width + std::ssize(places_)));
    return results_;
  }

 private:
  void AddTap(size_t row, const Coordinates& tap, const Index& channel, int64_t depth) {
    const Place& output = places_[row];
    const Expr input = Input(UnderWindow(window_, output, tap), channel, depth);
    if (conv_ == nullptr) {
      k_.Assign(results_[row], k_.Apply(op_, {results_[row], input}));
      return;
    }
    Place weights = {tap, output.is_vector};
    weights.at.insert(weights.at.end(), {channel, output.at.back()});
    k_.MultiplyAdd(results_[row], input, stage_.evaluator.Value(node_.operands[1], weights));
  }

  // `place` still has the output's channel. `channel` counts within that channel's group.
  Expr Input(const Place& place, const Index& channel, int64_t depth) {
    const NodeId input = node_.operands[0];
    const double fill = Identity(op_, node_.type);
    const int64_t outputs_per_group = conv_ != nullptr ? node_.shape.back() / conv_->groups : 1;
    if (outputs_per_group == 1 && depth == 1) return stage_.evaluator.ValueOr(input, place, fill);
    std::array<Expr, kLanes> lanes;
    for (int lane = 0; lane < kLanes; ++lane) {
      Place element = place.Lane(lane, node_.shape);
      element.at.back() = element.at.back() / outputs_per_group * depth + channel;
      lanes[lane] = stage_.evaluator.ValueOr(input, element, fill);
    }
    return k_.Pack(lanes);
  }

  Stage& stage_;
  KernelBuilder& k_;
  const Node& node_;
  const op::Conv* const conv_;
  const Window& window_;
  const ScalarOp op_;
  std::vector<Place> places_;
  std::vector<Expr> results_;
};

}  // namespace

Place UnderWindow(const Window& window, Place output, const Coordinates& tap) {
  for (size_t i = 0; i < tap.size(); ++i) {
    output.at[i + 1] =
        output.at[i + 1] * window.stride[i] + tap[i] * window.dilation[i] - window.pad_before[i];
  }
  return output;
}

std::vector<Expr> SlideWindow(Stage& stage, std::span<const Cell> cells) {
  return Slider(stage, cells).Slide();
}

}  // namespace kiln
