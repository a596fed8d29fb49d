#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "compiler/graph/builder.h"

namespace kiln::onnx {

class TensorProto;
struct ScaledSum;

// A MaxPool that made indices, each of which therefore lies in its own window.
struct IndexSource {
  Window window;
  Shape input_shape;
};

// What a name of the model stands for. An optional that holds a value is just that value.
struct Value {
  enum class Kind : uint8_t { kTensor, kSequence, kEmptyOptional };

  // Set for a tensor.
  NodeId node;
  // Of a tensor, or of the elements of a sequence.
  DataType type = DataType::kFloat32;
  // Null unless the value is a MaxPool's row-major indices.
  std::shared_ptr<const IndexSource> index_source = nullptr;
  // The model's own type, where `type` is only the nearest that holds it.
  std::optional<Encoding> narrow_type;
  Kind kind = Kind::kTensor;
  // Set for a sequence, whose length is known when compiling.
  std::shared_ptr<const std::vector<NodeId>> elements = nullptr;
  // Set for floats that are known to be made of quantised tensors. See qdq.h.
  std::shared_ptr<const ScaledSum> scaled_sum = nullptr;

  bool is_tensor() const { return kind == Kind::kTensor; }
};

Value SequenceValue(std::vector<NodeId> elements, DataType type);
// The value if it is a tensor. Otherwise an error about `what`, and a placeholder.
Value RequireTensor(GraphBuilder& b, const std::optional<Value>& value, const std::string& what);

absl::StatusOr<Value> ConstantValue(GraphBuilder& b, absl::StatusOr<Tensor> tensor);
absl::StatusOr<Value> ConstantValue(GraphBuilder& b, const TensorProto& proto);
// The error, if any, goes to the builder.
Value ValueOrFail(GraphBuilder& b, const absl::StatusOr<Value>& value);

// Records that `what` is not supported.
NodeId Refuse(GraphBuilder& b, const std::string& what);

}  // namespace kiln::onnx
