#include "executor/api/frames.h"

#include "executor/api/boundary.h"

namespace kiln {
namespace {

absl::StatusOr<DmaBuf> ReadDmaBuf(const kiln_dma_buf* given, const Frame& frame) {
  DmaBuf buffer = {.size = frame.size, .colors = frame.framing.colors};
  if (given == nullptr || given->plane_count == 0 || given->plane_count > buffer.planes.size())
    return absl::InvalidArgumentError("a dma-buf has from 1 to 4 planes");
  buffer.fourcc = given->fourcc;
  if (given->has_modifier != 0) buffer.modifier = given->modifier;
  buffer.plane_count = given->plane_count;
  for (size_t i = 0; i < buffer.plane_count; ++i) {
    const auto& [descriptor, offset, row_bytes] = given->planes[i];
    buffer.planes[i] = {descriptor, offset, row_bytes};
  }
  return buffer;
}

absl::StatusOr<TensorObject> ReadImage(const kiln_object& image, const Frame& frame) {
  switch (image.type) {
    case KILN_GL_EXTERNAL_TEXTURE:
      return GlExternalTexture{image.name, frame.size};
    case KILN_DMA_BUF:
      return ReadDmaBuf(static_cast<const kiln_dma_buf*>(image.pointer), frame);
    case KILN_HARDWARE_BUFFER:
      return HardwareBuffer{image.pointer, frame.size};
    default:
      return absl::InvalidArgumentError(
          "a frame's image is an external texture, a dma-buf or an AHardwareBuffer");
  }
}

}  // namespace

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
  if (read.image.type != KILN_CPU_MEMORY) {
    KILN_ASSIGN_OR_RETURN(frame.image, ReadImage(read.image, frame));
  }
  return frame;
}

}  // namespace kiln

kiln_error* kiln_frame_packed(int32_t order, uint32_t width, uint32_t height, kiln_bytes memory,
                              kiln_frame* frame) {
  return kiln::AtBoundary({frame}, [&] {
    KILN_RETURN_IF_ERROR(kiln::ReadEnum("order of planes", order, KILN_I420).status());
    KILN_RETURN_IF_ERROR(kiln::FrameBytes({width, height}).status());
    if (frame->struct_size < offsetof(kiln_frame, image))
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
