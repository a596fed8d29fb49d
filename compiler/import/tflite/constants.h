#pragma once

#include <cstdint>
#include <memory>

#include "absl/status/statusor.h"
#include "compiler/graph/builder.h"
#include "compiler/import/tflite/model.h"

namespace kiln::tflite {

// Whether an element takes fewer bits in the file than in its DataType. Only constants can.
bool IsNarrow(fb::TensorType type);

// Null unless the tensor is quantised in blocks.
const fb::BlockScheme* BlocksOf(const TensorInfo& tensor);

// These take a constant whose type has a DataType, and whose shape has passed CheckShape.

// What its node holds.
int64_t HeldBytes(const TensorInfo& tensor);
// Its stored numbers, dense and not dequantised. Packed ones are a view of the file if `file_owner`
// keeps that alive, and a copy if it is null.
absl::StatusOr<NodeId> AddStoredConstant(GraphBuilder& b, const TensorInfo& tensor,
                                         const std::shared_ptr<const void>& file_owner);

}  // namespace kiln::tflite
