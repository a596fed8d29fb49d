#include "executor/api/frames.h"

#include "executor/api/boundary.h"

namespace kiln {

absl::StatusOr<Frame> ReadFrame(const kiln_frame* given) {
  KILN_ASSIGN_OR_RETURN(const kiln_frame read, ReadOptions(given));
  Frame frame = {.size = {read.width, read.height},
                 .framing = {.crop = std::to_array(read.crop),
                             .tilt = read.tilt,
                             .rotation = read.rotation,
                             .mirrors = read.mirror != 0,
                             .letterboxes = read.letterbox != 0}};
  KILN_ASSIGN_OR_RETURN(frame.framing.colors,
                        ReadEnum("colour space", read.colors, YuvColors::k709Limited));
  std::ranges::transform(read.planes, frame.planes.begin(), [](const kiln_plane& plane) {
    return Frame::Plane{static_cast<const uint8_t*>(plane.memory.data), plane.memory.size,
                        plane.offset, plane.row_bytes, plane.sample_bytes};
  });
  return frame;
}

}  // namespace kiln

kiln_error* kiln_frame_packed(int32_t order, uint32_t width, uint32_t height, kiln_bytes memory,
                              kiln_frame* frame) {
  return kiln::AtBoundary({frame}, [&] {
    KILN_RETURN_IF_ERROR(kiln::ReadEnum("order of planes", order, KILN_I420).status());
    KILN_RETURN_IF_ERROR(kiln::FrameBytes({width, height}).status());
    if (frame->struct_size < sizeof(kiln_frame))
      return absl::InvalidArgumentError("struct_size is not set");
    const size_t luma = size_t{width} * height;
    const uint32_t step = order == KILN_I420 ? 1 : 2, row = (width + 1) / 2 * step;
    const size_t second = luma + (order == KILN_I420 ? size_t{row} * ((height + 1) / 2) : 1);
    frame->width = width;
    frame->height = height;
    frame->planes[0] = {memory, 0, width, 1};
    frame->planes[1] = {memory, order == KILN_NV21 ? second : luma, row, step};
    frame->planes[2] = {memory, order == KILN_NV21 ? luma : second, row, step};
    return absl::OkStatus();
  });
}
