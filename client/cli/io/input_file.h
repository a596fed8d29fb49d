#pragma once

#include <string_view>

#include "absl/status/statusor.h"
#include "client/cli/io/image.h"
#include "plan_format/plan/tensor.h"

namespace kiln {

// Reads a .npy, PNG or JPEG file, told apart by their contents, as a tensor of `type` and `shape`,
// in which -1 stands for any extent. An array is converted between floats, or between integers if
// its values fit. It never crosses from one kind to another, which would hide a missing scale.
absl::StatusOr<Tensor> DecodeInputFile(std::string_view file, DataType type, const Shape& shape,
                                       const Normalization& normalization = {});

}  // namespace kiln
