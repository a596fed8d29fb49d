#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "plan_format/plan/tensor.h"

// Pictures as tensors. A shape holds a picture if it is [1, H, W, C] or [1, C, H, W], with or
// without the leading 1, and C is 1 (grey), 3 (RGB) or 4 (RGBA). Samples run from 0 to 1 in a
// float, from -128 to 127 in an int8, from 0 to the largest value in 16 bits, and from 0 to 255
// in any other integer.
namespace kiln {

// Whether the file starts as a PNG or a JPEG does.
bool LooksLikeImage(std::string_view file);

// What a float sample becomes: (sample - mean) / deviation. Each list has one number for all
// channels, or one for each.
struct Normalization {
  std::vector<double> mean = {0};
  std::vector<double> deviation = {1};

  bool operator==(const Normalization&) const = default;
};

// Turns the picture upright and stretches it to `shape`, in which -1 stands for a batch of one or
// for the picture's own height or width. Alpha is dropped unless C is 4.
absl::StatusOr<Tensor> DecodeImage(std::string_view file, DataType type, const Shape& shape,
                                   const Normalization& normalization = {});

// Whether EncodePng takes this shape: a picture of at least 2 by 2.
bool IsImageShape(const Shape& shape);

// Clamps samples to their range.
absl::StatusOr<std::string> EncodePng(const Tensor& tensor);

}  // namespace kiln
