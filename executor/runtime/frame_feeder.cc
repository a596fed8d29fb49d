#include "executor/runtime/frame_feeder.h"

#include <algorithm>
#include <cstring>

#include "absl/strings/str_cat.h"
#include "plan_format/support/status_macros.h"

namespace kiln {
namespace {

PictureSize SamplesOf(const Frame& frame, size_t plane) {
  const auto [width, height] = frame.size;
  return plane == 0 ? frame.size : PictureSize{(width + 1) / 2, (height + 1) / 2};
}

absl::Status NoRoom(const Frame& frame, const FrameView& view) {
  return absl::InvalidArgumentError(absl::StrCat("the frame is ", ToString(frame.size),
                                                 ", but the plan has room for ",
                                                 ToString(view.largest_frame)));
}

// `buffer_bytes` is unset if the input takes CPU memory.
absl::Status CheckPlane(const Frame& frame, size_t index, std::optional<uint64_t> buffer_bytes) {
  const Frame::Plane& plane = frame.planes[index];
  const auto refuse = [&](const auto&... why) {
    return absl::InvalidArgumentError(
        absl::StrCat("its plane ", std::string(1, "YUV"[index]), " ", why...));
  };
  if ((plane.data == nullptr) != buffer_bytes.has_value()) {
    return refuse(buffer_bytes ? "is in CPU memory, but the input takes a buffer" : "is null");
  }
  const auto [columns, rows] = SamplesOf(frame, index);
  const uint64_t row = uint64_t{columns - 1} * plane.sample_bytes + 1;
  if (plane.sample_bytes == 0 || plane.row_bytes < row) return refuse("has samples that overlap");
  const uint64_t span = uint64_t{rows - 1} * plane.row_bytes + row;
  const uint64_t size = buffer_bytes.value_or(plane.bytes);
  if (plane.offset <= size && span <= size - plane.offset) return absl::OkStatus();
  return refuse("takes ", span, " bytes from ", plane.offset, ", but there are only ", size);
}

ViewNumbers::Plane PlaneAt(uint64_t offset, uint64_t row_bytes, uint64_t sample_bytes) {
  return {static_cast<float>(offset), static_cast<float>(row_bytes),
          static_cast<float>(sample_bytes)};
}

void CopySamples(const Frame::Plane& plane, PictureSize samples, uint8_t* to) {
  for (uint64_t y = 0; y < samples.height; ++y, to += samples.width) {
    const uint8_t* row = plane.data + plane.offset + y * plane.row_bytes;
    if (plane.sample_bytes == 1) {
      std::memcpy(to, row, samples.width);
    } else {
      for (uint64_t x = 0; x < samples.width; ++x) to[x] = row[x * plane.sample_bytes];
    }
  }
}

std::array<ViewNumbers::Plane, 3> Pack(const Frame& frame, uint8_t* to) {
  const auto& [y, u, v] = frame.planes;
  const uint64_t luma = uint64_t{frame.size.width} * frame.size.height;
  const auto [columns, rows] = SamplesOf(frame, 1);
  CopySamples(y, frame.size, to);
  const ViewNumbers::Plane first = PlaneAt(0, frame.size.width, 1);
  const uint8_t *first_u = u.data + u.offset, *first_v = v.data + v.offset;
  const bool is_u_first = first_u + 1 == first_v;
  if ((is_u_first || first_v + 1 == first_u) && u.sample_bytes == 2 && v.sample_bytes == 2 &&
      u.row_bytes == v.row_bytes) {
    // They alternate, so whole rows are copied.
    Frame::Plane both = is_u_first ? u : v;
    both.sample_bytes = 1;
    const uint32_t row = 2 * columns;
    CopySamples(both, {row, rows}, to + luma);
    return {first, PlaneAt(luma + (is_u_first ? 0 : 1), row, 2),
            PlaneAt(luma + (is_u_first ? 1 : 0), row, 2)};
  }
  const uint64_t second = luma + uint64_t{columns} * rows;
  CopySamples(u, {columns, rows}, to + luma);
  CopySamples(v, {columns, rows}, to + second);
  return {first, PlaneAt(luma, columns, 1), PlaneAt(second, columns, 1)};
}

// A view counts from the centres of the first pixels, and this from the corners.
std::array<float, 6> PictureToFrame(const ViewNumbers& view, PictureSize picture) {
  const auto width = static_cast<float>(picture.width), height = static_cast<float>(picture.height);
  const auto corner = [](const std::array<float, 3>& m) { return m[2] + (1 - m[0] - m[1]) / 2; };
  return {view.x[0] * width, view.x[1] * height, corner(view.x),
          view.y[0] * width, view.y[1] * height, corner(view.y)};
}

}  // namespace

absl::StatusOr<std::array<float, 6>> FrameFeeder::Feed(Model& model, int input,
                                                       const Frame& frame) {
  const std::vector<IoDefinition>& inputs = model.inputs();
  const auto of_view = std::ranges::find_if(
      inputs, [&](const IoDefinition& io) { return io.view && io.view->frame_input == input; });
  if (of_view == inputs.end()) {
    return absl::InvalidArgumentError(
        absl::StrCat("input ", input, " takes no frames: give its format the size of the largest"));
  }
  const FrameView view = of_view->view.value_or(FrameView());
  KILN_RETURN_IF_ERROR(FrameBytes(frame.size).status());
  KILN_ASSIGN_OR_RETURN(ViewNumbers numbers, ComputeView(frame.size, view.picture, frame.framing));

  const std::lock_guard lock(mutex_);
  KILN_RETURN_IF_ERROR(frame.image ? FeedImage(model, view, frame)
                                   : FeedPlanes(model, view, frame, numbers));
  KILN_RETURN_IF_ERROR(
      model.SetInput(static_cast<int>(of_view - inputs.begin()), TensorOf(numbers)));
  return PictureToFrame(numbers, view.picture);
}

absl::Status FrameFeeder::FeedImage(Model& model, const FrameView& view, const Frame& frame) {
  if (frame.size.width > view.largest_frame.width || frame.size.height > view.largest_frame.height)
    return NoRoom(frame, view);
  KILN_RETURN_IF_ERROR(model.Wait(absl::InfiniteDuration()).status());
  return model.BindInput(static_cast<int>(view.frame_input), frame.image.value_or(TensorObject()));
}

absl::Status FrameFeeder::FeedPlanes(Model& model, const FrameView& view, const Frame& frame,
                                     ViewNumbers& numbers) {
  const IoDefinition& bytes = model.inputs()[view.frame_input];
  if (IsExternalImage(bytes.object)) {
    return absl::InvalidArgumentError("the frame has no image, but the input takes a " +
                                      Name(bytes.object));
  }
  if (FrameBytes(frame.size).value() > bytes.shape[0]) return NoRoom(frame, view);
  std::optional<uint64_t> buffer_bytes;
  if (bytes.object != ObjectType::kCpuMemory) buffer_bytes = bytes.shape[0];
  for (size_t i = 0; i < frame.planes.size(); ++i)
    KILN_RETURN_IF_ERROR(Annotate(CheckPlane(frame, i, buffer_bytes), "the frame"));
  if (buffer_bytes) {
    std::ranges::transform(frame.planes, numbers.planes.begin(), [](const Frame::Plane& plane) {
      return PlaneAt(plane.offset, plane.row_bytes, plane.sample_bytes);
    });
    return absl::OkStatus();
  }
  packed_.shape = bytes.shape;
  packed_.bytes.resize(bytes.shape[0]);
  numbers.planes = Pack(frame, packed_.bytes.data());
  return model.SetInput(static_cast<int>(view.frame_input), packed_);
}

}  // namespace kiln
