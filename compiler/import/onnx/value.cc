#include "compiler/import/onnx/value.h"

#include <utility>

namespace kiln::onnx {

Value ConstantValue(GraphBuilder& b, absl::StatusOr<Tensor> tensor) {
  if (!tensor.ok()) return {Fail(b, tensor.status())};
  const DataType type = tensor->type;
  return {b.Constant(*std::move(tensor)), type};
}

NodeId Fail(GraphBuilder& b, const absl::Status& error) {
  return b.Fail(std::string(error.message()), error.code());
}

NodeId Refuse(GraphBuilder& b, const std::string& what) {
  return b.Fail(what + " is not supported", absl::StatusCode::kUnimplemented);
}

}  // namespace kiln::onnx
