#include "compiler/lowering/frames.h"

#include <array>
#include <cstddef>

#include "compiler/lowering/math.h"
#include "compiler/lowering/movement.h"

namespace kiln {
namespace {

// Each value has the shape [1, height, width, 1] or less, until the colours are mixed.
class FrameSampler {
 public:
  FrameSampler(GraphBuilder& b, NodeId frame, NodeId view, PictureSize picture)
      : b_(b),
        frame_(frame),
        view_(view),
        column_(Cast(b, Iota(b, picture.width, 2, 4), ValueType::kFloat)),
        row_(Cast(b, Iota(b, picture.height, 1, 4), ValueType::kFloat)),
        x_(Locate(offsetof(ViewNumbers, x), offsetof(ViewNumbers, last_x))),
        y_(Locate(offsetof(ViewNumbers, y), offsetof(ViewNumbers, last_y))) {}

  NodeId Picture(int64_t channels) {
    NodeId color = b_.rank(frame_) == 1 ? FromPlanes(channels) : FromTexels(channels);
    color = Clamp(b_, color, 0, UINT8_MAX);
    NodeId is_shown = And(b_, x_.is_inside, y_.is_inside);
    is_shown = And(b_, is_shown,
                   IsBetween(column_, offsetof(ViewNumbers, left), offsetof(ViewNumbers, right)));
    is_shown = And(b_, is_shown,
                   IsBetween(row_, offsetof(ViewNumbers, top), offsetof(ViewNumbers, bottom)));
    return Select(b_, is_shown, color, 0);
  }

 private:
  // Where a point lies along one axis of the frame.
  struct Axis {
    // Those on either side of it, and its distance from the first.
    std::array<NodeId, 2> pixels;
    NodeId fraction, is_inside;
  };

  // Those from that byte of ViewNumbers.
  NodeId Numbers(size_t byte, int64_t count = 1) {
    return SliceAxis(b_, view_, 0, static_cast<int64_t>(byte / sizeof(float)), count);
  }

  NodeId IsBetween(NodeId x, size_t least, size_t most) {
    const NodeId is_above = GreaterEqual(b_, x, Numbers(least));
    return And(b_, is_above, LessEqual(b_, x, Numbers(most)));
  }

  Axis Locate(size_t factors, size_t last_field) {
    const NodeId across = Mul(b_, column_, Numbers(factors));
    const NodeId down = Mul(b_, row_, Numbers(factors + sizeof(float)));
    const NodeId point = Add(b_, across, Add(b_, down, Numbers(factors + 2 * sizeof(float))));
    const NodeId last = Numbers(last_field);
    const NodeId clamped = Clamp(b_, point, 0, last);
    const NodeId before = Floor(b_, clamped);
    // Braces keep the order, on which a plan's bytes depend.
    return {{Cast(b_, before, ValueType::kInt),
             Cast(b_, Min(b_, Add(b_, before, 1), last), ValueType::kInt)},
            Sub(b_, clamped, before),
            LessEqual(b_, Abs(b_, Sub(b_, point, clamped)), 0.5)};
  }

  NodeId FromPlanes(int64_t channels) {
    constexpr double kNoChroma = 128;
    const NodeId luma = Sub(b_, Plane(0), Numbers(offsetof(ViewNumbers, black)));
    NodeId color = Mul(b_, luma, Numbers(offsetof(ViewNumbers, gain)));
    if (channels == 1) return color;
    for (const auto& [plane, field] :
         {std::pair(1, offsetof(ViewNumbers, of_u)), {2, offsetof(ViewNumbers, of_v)}}) {
      const NodeId chroma = Sub(b_, Plane(plane), kNoChroma);
      color = Add(b_, color, Mul(b_, chroma, Numbers(field, channels)));
    }
    return color;
  }

  // The driver has made RGB of them. They are mixed here, since a sampler's weights may have as few
  // as four bits.
  NodeId FromTexels(int64_t channels) {
    const int64_t width = b_.extent(frame_, 1);
    const NodeId texels = b_.Reshape(frame_, {b_.extent(frame_, 0) * width, 3});
    const Shape pixels = {1, b_.extent(row_, 1), b_.extent(column_, 2)};
    std::array<NodeId, 2> rows = y_.pixels;
    for (NodeId& row : rows) {
      const NodeId start = Mul(b_, row, static_cast<double>(width));
      std::array<NodeId, 2> samples = x_.pixels;
      for (NodeId& each : samples)
        each = b_.Gather(texels, b_.Reshape(Add(b_, start, each), pixels), 0);
      row = Mix(samples, x_.fraction);
    }
    const NodeId rgb = Mix(rows, y_.fraction);
    if (channels > 1) return rgb;
    // The luma of BT.601.
    const auto share = [&](int channel, double weight) {
      return Mul(b_, SliceAxis(b_, rgb, 3, channel, 1), weight);
    };
    const NodeId red = share(0, 0.299);
    const NodeId red_and_green = Add(b_, red, share(1, 0.587));
    return Add(b_, red_and_green, share(2, 0.114));
  }

  // A pixel has the chroma of the 2x2 block that it lies in.
  NodeId Plane(int number) {
    using Layout = ViewNumbers::Plane;
    const auto field = [&](size_t byte) {
      const size_t start = offsetof(ViewNumbers, planes) + number * sizeof(Layout);
      return Cast(b_, Numbers(start + byte), ValueType::kInt);
    };
    const auto bytes_to = [&](const Axis& axis, size_t stride_field) {
      const NodeId stride = field(stride_field);
      std::array<NodeId, 2> both = axis.pixels;
      for (NodeId& each : both)
        each = Mul(b_, number == 0 ? each : Binary(b_, ScalarOp::kShiftRight, each, 1), stride);
      return both;
    };
    const NodeId offset = field(offsetof(Layout, offset));
    const std::array<NodeId, 2> columns = bytes_to(x_, offsetof(Layout, sample_bytes));
    std::array<NodeId, 2> rows = bytes_to(y_, offsetof(Layout, row_bytes));
    for (NodeId& row : rows) {
      const NodeId start = Add(b_, row, offset);
      std::array<NodeId, 2> samples = columns;
      for (NodeId& each : samples) each = b_.Gather(frame_, Add(b_, start, each), 0);
      row = Mix(samples, x_.fraction);
    }
    return Mix(rows, y_.fraction);
  }

  NodeId Mix(const std::array<NodeId, 2>& ends, NodeId fraction) {
    return Add(b_, ends[0], Mul(b_, Sub(b_, ends[1], ends[0]), fraction));
  }

  GraphBuilder& b_;
  const NodeId frame_, view_, column_, row_;
  const Axis x_, y_;
};

}  // namespace

NodeId SampleFrame(GraphBuilder& b, NodeId frame, NodeId view, PictureSize picture,
                   int64_t channels) {
  return FrameSampler(b, frame, view, picture).Picture(channels);
}

}  // namespace kiln
