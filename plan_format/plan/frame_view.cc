#include "plan_format/plan/frame_view.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numbers>
#include <utility>

#include "absl/strings/str_cat.h"

namespace kiln {
namespace {

constexpr int kQuarterTurn = 90;

void SetColors(YuvColors colors, ViewNumbers& view) {
  const bool is_709 = IsBt709(colors), is_limited = IsLimited(colors);
  // The shares that the primaries have in luma.
  const float red = is_709 ? 0.2126F : 0.299F, blue = is_709 ? 0.0722F : 0.114F;
  const float green = 1 - red - blue;
  const float chroma_gain = is_limited ? 255.0F / 224 : 1;
  const float to_red = 2 * (1 - red) * chroma_gain, to_blue = 2 * (1 - blue) * chroma_gain;
  view.black = is_limited ? 16 : 0;
  view.gain = is_limited ? 255.0F / 219 : 1;
  view.of_u = {0, -to_blue * blue / green, to_blue};
  view.of_v = {to_red, -to_red * red / green, 0};
}

struct Point {
  double x, y;
};

}  // namespace

std::string ToString(PictureSize size) { return absl::StrCat(size.width, "x", size.height); }

absl::StatusOr<uint64_t> FrameBytes(PictureSize size) {
  const uint64_t width = size.width, height = size.height;
  if (width > 0 && height > 0 && width * height <= kMostFrameBytes) {
    const uint64_t bytes = width * height + 2 * ((width + 1) / 2) * ((height + 1) / 2);
    if (bytes <= kMostFrameBytes) return bytes;
  }
  return absl::InvalidArgumentError("a frame of " + ToString(size) +
                                    " is empty, or has more than 16 MiB");
}

Shape FrameShape(PictureSize largest, bool is_external) {
  if (is_external) return {largest.height, largest.width, 3};
  return {static_cast<int64_t>(FrameBytes(largest).value())};
}

Tensor TensorOf(const ViewNumbers& view) {
  const auto bytes = std::bit_cast<std::array<uint8_t, sizeof(view)>>(view);
  return {DataType::kFloat32, {kViewFloats}, {bytes.begin(), bytes.end()}};
}

absl::StatusOr<ViewNumbers> ComputeView(PictureSize frame, PictureSize picture,
                                        const Framing& framing) {
  std::array<float, 4> crop = framing.crop;
  if (crop == std::array<float, 4>{})
    crop = {0, 0, static_cast<float>(frame.width), static_cast<float>(frame.height)};
  const auto is_tame = [](float number) { return std::abs(number) <= kMostFrameBytes; };
  if (!std::ranges::all_of(crop, is_tame) || !is_tame(framing.tilt) || crop[2] <= 0 || crop[3] <= 0)
    return absl::InvalidArgumentError("the crop is empty, or it or its tilt is out of range");
  if (framing.rotation % kQuarterTurn != 0)
    return absl::InvalidArgumentError("a rotation is a multiple of 90; a tilt takes any angle");
  const int turns = (framing.rotation / kQuarterTurn % 4 + 4) % 4;

  // The bars are whole pixels, so that none is half covered.
  const Point whole = {static_cast<double>(picture.width), static_cast<double>(picture.height)};
  Point shown = whole;
  if (framing.letterboxes) {
    const Point upright = {crop[2 + turns % 2], crop[3 - turns % 2]};
    const double scale = std::min(whole.x / upright.x, whole.y / upright.y);
    shown = {std::max(1.0, std::round(upright.x * scale)),
             std::max(1.0, std::round(upright.y * scale))};
  }
  const Point corner = {std::floor((whole.x - shown.x) / 2), std::floor((whole.y - shown.y) / 2)};
  const double angle = framing.tilt * std::numbers::pi / 180;
  const auto to_frame = [&](double column, double row) -> Point {
    Point p = {(column + 0.5 - corner.x) / shown.x - 0.5, (row + 0.5 - corner.y) / shown.y - 0.5};
    if (framing.mirrors) p.x = -p.x;
    for (int i = 0; i < turns; ++i) p = {p.y, -p.x};
    p = {p.x * crop[2], p.y * crop[3]};
    return {crop[0] + crop[2] / 2.0 + p.x * std::cos(angle) - p.y * std::sin(angle) - 0.5,
            crop[1] + crop[3] / 2.0 + p.x * std::sin(angle) + p.y * std::cos(angle) - 0.5};
  };
  const Point first = to_frame(0, 0), beside = to_frame(1, 0), below = to_frame(0, 1);
  const auto narrow = [](double number) { return static_cast<float>(number); };
  ViewNumbers view = {.x = {narrow(beside.x - first.x), narrow(below.x - first.x), narrow(first.x)},
                      .y = {narrow(beside.y - first.y), narrow(below.y - first.y), narrow(first.y)},
                      .last_x = narrow(frame.width - 1),
                      .last_y = narrow(frame.height - 1),
                      .left = narrow(corner.x),
                      .top = narrow(corner.y),
                      .right = narrow(corner.x + shown.x - 1),
                      .bottom = narrow(corner.y + shown.y - 1)};
  SetColors(framing.colors, view);
  return view;
}

// The corner keeps coordinates small, and so their rounding, which noise would magnify. It stays
// inside the frame, so that no pixel hangs on which side of an edge it is.
ViewNumbers SampleView(const FrameView& view) {
  constexpr uint32_t kCornerPixels = 64;
  const PictureSize frame = view.largest_frame;
  const auto side = static_cast<float>(std::min({frame.width, frame.height, kCornerPixels}));
  const Framing framing = {.crop = {side / 8, side / 8, side * 3 / 4, side * 5 / 8},
                           .tilt = 7,
                           .rotation = kQuarterTurn,
                           .letterboxes = true,
                           .colors = YuvColors::k601Limited};
  ViewNumbers numbers = ComputeView(frame, view.picture, framing).value();
  const auto luma = static_cast<float>(uint64_t{frame.width} * frame.height);
  const auto chroma_row = static_cast<float>(frame.width + frame.width % 2);
  numbers.planes = {
      {{0, static_cast<float>(frame.width), 1}, {luma, chroma_row, 2}, {luma + 1, chroma_row, 2}}};
  return numbers;
}

}  // namespace kiln
