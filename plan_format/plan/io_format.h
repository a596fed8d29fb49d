#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "plan_format/plan/frame_view.h"
#include "plan_format/plan/objects.h"

namespace kiln {

// The form in which an app wants to pass an input or receive an output. The model's first and last
// kernels are built for it. The default is the model's own tensor in CPU memory.
struct IoFormat {
  ObjectType object = ObjectType::kCpuMemory;
  // Unset: the model's. A GPU buffer holds float32, float16, int32 or uint8, and a texture any of
  // them but int32. Values are rounded and clamped on their way into an integer type.
  std::optional<DataType> type;
  // A texture has four channels, so it cannot be kBhwc.
  Layout layout = Layout::kBhwc;
  // Says that the model's tensor has its channels second, as ONNX images do. The app's object has
  // them last all the same.
  bool channels_first = false;
  // An input reaches the model, and an output the object, as value * scale + offset. A byte of a
  // texture has a value from 0 to 255. Each list is empty, or has one number, or one per channel.
  std::vector<float> scale, offset;
  // If not zeros, the input takes YUV frames of up to that size, in memory, a buffer or an external
  // image. The picture that is sampled from one is RGB or grey, from 0 to 255 before the scale and
  // offset.
  PictureSize frame;

  bool takes_frames() const { return frame != PictureSize(); }
  bool is_dense_on_cpu() const {
    return object == ObjectType::kCpuMemory && layout == Layout::kBhwc && !takes_frames();
  }

  bool operator==(const IoFormat&) const = default;
};

// Checks what does not depend on the model.
absl::Status Validate(const IoFormat& format);

// Words between commas, in any order and each optional:
// "gl-texture,uint8,hwdc4,channels-first,scale=0.5,offset=-1/-1/0" or "yuv=640x480". Parsing
// validates.
std::string ToString(const IoFormat& format);
absl::StatusOr<IoFormat> ParseIoFormat(const std::string& text);

}  // namespace kiln
