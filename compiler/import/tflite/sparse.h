#pragma once

#include "absl/status/statusor.h"
#include "compiler/import/tflite/model.h"

namespace kiln::tflite {

// The tensor of `shape` that has `values` where `sparsity` says, and zeros elsewhere. The shape has
// passed CheckShape.
absl::StatusOr<Tensor> Densify(const fb::Sparsity& sparsity, const Tensor& values,
                               const Shape& shape);

}  // namespace kiln::tflite
