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
  // Whether integers beyond 32 bits were replaced by the nearest that fit. Exporters write the
  // largest int64 for "to the end", so such a value may be moved about and bound a slice, but
  // nothing may compute with it.
  bool saturated = false;
  // Null unless the value is a MaxPool's row-major indices.
  std::shared_ptr<const IndexSource> index_source = nullptr;
};

// Whether the type holds integers that the graph's ints do not.
bool IsWideInteger(DataType type);

// The error of `tensor`, if any, goes to the builder.
Value ConstantValue(GraphBuilder& b, absl::StatusOr<Tensor> tensor);

// Records an error if the value is saturated.
NodeId ExactNode(GraphBuilder& b, const Value& value);

NodeId Fail(GraphBuilder& b, const absl::Status& error);
// Records that `what` is not supported.
NodeId Refuse(GraphBuilder& b, const std::string& what);

}  // namespace kiln::onnx
