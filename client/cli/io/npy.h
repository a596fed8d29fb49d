#pragma once

#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "plan_format/plan/tensor.h"

// NumPy's .npy files.
namespace kiln {

bool LooksLikeNpy(std::string_view file);

// Reads versions 1 to 3 of the format, in either byte order and in C or Fortran order. A dtype that
// DataType lacks, such as a complex number or a string, is refused by name.
absl::StatusOr<Tensor> DecodeNpy(std::string_view file);

// Version 1, little-endian, in C order.
std::string EncodeNpy(const Tensor& tensor);

}  // namespace kiln
