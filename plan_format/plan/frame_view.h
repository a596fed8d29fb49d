#pragma once

#include <array>
#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "plan_format/plan/objects.h"
#include "plan_format/plan/tensor.h"

// An input that takes a camera's frames becomes two: the frame's bytes or texels, and a view, which
// says where each pixel of the model's picture lies among them. The host computes that for each
// frame.
namespace kiln {

struct PictureSize {
  uint32_t width = 0;
  uint32_t height = 0;

  bool operator==(const PictureSize&) const = default;
};

// "640x480".
std::string ToString(PictureSize size);

// A float tells that many bytes apart.
inline constexpr uint64_t kMostFrameBytes = 1 << 24;
// With a sample of each chroma for every 2x2 pixels. Refuses an empty frame and one that is too
// large.
absl::StatusOr<uint64_t> FrameBytes(PictureSize size);

// That of the input which has the frame: its bytes, or the RGB texels of an external texture in the
// layout kTexelLayout. FrameBytes must take the size.
Shape FrameShape(PictureSize largest, bool is_external);
inline constexpr Layout kTexelLayout = Layout::kHwdc4;

// What the input of a view says of itself.
struct FrameView {
  // The number of the input that has the frame.
  uint32_t frame_input = 0;
  PictureSize largest_frame;
  PictureSize picture;

  bool operator==(const FrameView&) const = default;
};

// The floats of a view. They are part of the plan format.
struct ViewNumbers {
  // The centre of the picture's pixel (column, row) lies at these two products with (column, row,
  // 1) in the frame, whose first pixel has its centre at (0, 0).
  std::array<float, 3> x, y;
  float last_x, last_y;
  // The first and last column and row that show the frame. The rest is black.
  float left, top, right, bottom;
  // The rest is only for a frame of bytes.
  // For Y, U and V: where the first sample lies, and the bytes to the next row and the next sample.
  struct Plane {
    float offset, row_bytes, sample_bytes;
  };
  std::array<Plane, 3> planes;
  // RGB is (Y - black) * gain + (U - 128) * of_u + (V - 128) * of_v.
  float black, gain;
  std::array<float, 3> of_u, of_v;
};
inline constexpr int64_t kViewFloats = sizeof(ViewNumbers) / sizeof(float);

Tensor TensorOf(const ViewNumbers& view);

// BT.601 or BT.709, with all of a byte's range or with luma from 16 to 235.
enum class YuvColors : uint8_t { k601Full, k601Limited, k709Full, k709Limited };
inline bool IsBt709(YuvColors colors) { return colors >= YuvColors::k709Full; }
inline bool IsLimited(YuvColors colors) {
  return colors == YuvColors::k601Limited || colors == YuvColors::k709Limited;
}

// What part of a frame the model sees, and how.
struct Framing {
  // Left, top, width and height, in the frame's pixels. All zeros mean the whole frame.
  std::array<float, 4> crop = {};
  // Degrees by which that rectangle is turned clockwise about its centre.
  float tilt = 0;
  // Degrees by which what it holds is then turned clockwise: a multiple of 90.
  int32_t rotation = 0;
  // After that, left and right change places.
  bool mirrors = false;
  // Keep the proportions, with black bars. Otherwise it is stretched.
  bool letterboxes = false;
  YuvColors colors = YuvColors::k601Full;
};

// Leaves the planes at zero.
absl::StatusOr<ViewNumbers> ComputeView(PictureSize frame, PictureSize picture,
                                        const Framing& framing);

// For checks and timings: a tilted corner of an NV12 frame.
ViewNumbers SampleView(const FrameView& view);

}  // namespace kiln
