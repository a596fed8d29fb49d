#pragma once

#include <cstdint>

#include "absl/status/statusor.h"
#include "compiler/graph/builder.h"
#include "compiler/import/tflite/model.h"

namespace kiln::tflite {

// Whether an element takes fewer bits in the file than in its DataType. Only constants can.
bool IsNarrow(fb::TensorType type);

// Whether the tensor is dense, and has data of fewer than 32 bits to an element.
bool IsStoredPacked(const TensorInfo& tensor);

// Null unless the tensor is quantised in blocks.
const fb::BlockScheme* BlocksOf(const TensorInfo& tensor);

// These take a constant whose type has a DataType, and whose shape has passed CheckShape.

// What its node holds.
int64_t HeldBytes(const TensorInfo& tensor);
// Its stored numbers, dense and not dequantised. The tensor is in the builder's file.
absl::StatusOr<NodeId> AddStoredConstant(GraphBuilder& b, const TensorInfo& tensor);

}  // namespace kiln::tflite
