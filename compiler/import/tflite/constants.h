#pragma once

#include "absl/status/statusor.h"
#include "compiler/import/tflite/model.h"

namespace kiln::tflite {

// Whether an element takes fewer bits in the file than in its DataType. Only constants can.
bool IsPacked(fb::TensorType type);

// The dense value of a constant, in floats if it is quantised. Its type has a DataType, and its
// shape has passed CheckShape.
absl::StatusOr<Tensor> DecodeConstant(const TensorInfo& tensor);

}  // namespace kiln::tflite
