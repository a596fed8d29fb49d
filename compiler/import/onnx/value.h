#pragma once

#include <memory>

#include "absl/status/statusor.h"
#include "compiler/graph/builder.h"

namespace kiln::onnx {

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
};

// The error of `tensor`, if any, goes to the builder.
Value ConstantValue(GraphBuilder& b, absl::StatusOr<Tensor> tensor);

NodeId Fail(GraphBuilder& b, const absl::Status& error);
// Records that `what` is not supported.
NodeId Refuse(GraphBuilder& b, const std::string& what);

}  // namespace kiln::onnx
