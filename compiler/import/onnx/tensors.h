#pragma once

#include <cstdint>
#include <optional>

#include "absl/status/statusor.h"
#include "compiler/graph/packed_tensor.h"
#include "compiler/import/onnx/onnx.pb.h"
#include "plan_format/plan/tensor.h"

// ONNX's element types and its ways of storing a tensor.
namespace kiln::onnx {

// A type that Kiln lacks is Unimplemented, with its name.
absl::StatusOr<DataType> DecodeDataType(int64_t element_type);

// Set for the element types that have no DataType, and that only constants may have.
std::optional<Encoding> NarrowEncoding(int64_t element_type);
// For a tensor with that NarrowEncoding.
absl::StatusOr<PackedTensor> DecodeNarrowTensor(const TensorProto& proto, Encoding encoding);

absl::StatusOr<Tensor> DecodeTensor(const TensorProto& proto);
absl::StatusOr<Tensor> DecodeTensor(const SparseTensorProto& proto);
// An attribute that holds a dense or sparse tensor, an integer or a list of integers.
absl::StatusOr<Tensor> DecodeTensor(const AttributeProto& proto);

}  // namespace kiln::onnx
