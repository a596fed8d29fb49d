#pragma once

#include <memory>
#include <optional>

#include "absl/status/statusor.h"
#include "compiler/graph/builder.h"

namespace kiln::onnx {

class TensorProto;

// A MaxPool that made indices, each of which therefore lies in its own window.
struct IndexSource {
  Window window;
  Shape input_shape;
};

// A tensor of the model.
struct Value {
  NodeId node;
  DataType type = DataType::kFloat32;
  // Null unless the value is a MaxPool's row-major indices.
  std::shared_ptr<const IndexSource> index_source = nullptr;
  // The model's own type, where `type` is only the nearest that holds it.
  std::optional<Encoding> narrow_type;
};

absl::StatusOr<Value> ConstantValue(GraphBuilder& b, absl::StatusOr<Tensor> tensor);
absl::StatusOr<Value> ConstantValue(GraphBuilder& b, const TensorProto& proto);
// The error, if any, goes to the builder.
Value ValueOrFail(GraphBuilder& b, const absl::StatusOr<Value>& value);

NodeId Fail(GraphBuilder& b, const absl::Status& error);
// Records that `what` is not supported.
NodeId Refuse(GraphBuilder& b, const std::string& what);

}  // namespace kiln::onnx
