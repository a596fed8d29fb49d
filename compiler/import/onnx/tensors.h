#pragma once

#include <cstdint>
#include <optional>

#include "absl/status/statusor.h"
#include "compiler/graph/packed_tensor.h"
#include "compiler/import/onnx/onnx.pb.h"
#include "plan_format/plan/tensor.h"
#include "plan_format/support/shared_bytes.h"

// ONNX's element types and its ways of storing a tensor.
namespace kiln::onnx {

// A type that Kiln lacks is Unimplemented, with its name.
absl::StatusOr<DataType> DecodeDataType(int64_t element_type);

// Set for the element types that have no DataType, and that only constants may have.
std::optional<Encoding> NarrowEncoding(int64_t element_type);
// Set for those, and for the other element types that are held as their codes.
std::optional<Encoding> WeightEncoding(int64_t element_type);

// In these, `file` is what ParseAroundWeights read the tensor from.

// For a tensor with that WeightEncoding. It is a view of the file if it can be.
absl::StatusOr<PackedTensor> DecodeWeights(const TensorProto& proto, Encoding encoding,
                                           const SharedBytes& file);
absl::StatusOr<Tensor> DecodeTensor(const TensorProto& proto, const SharedBytes& file = {});
absl::StatusOr<Tensor> DecodeTensor(const SparseTensorProto& proto, const SharedBytes& file);
// An attribute that holds a dense or sparse tensor, an integer or a list of integers.
absl::StatusOr<Tensor> DecodeTensor(const AttributeProto& proto, const SharedBytes& file);

}  // namespace kiln::onnx
