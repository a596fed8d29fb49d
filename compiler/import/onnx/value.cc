#include "compiler/import/onnx/value.h"

#include <limits>
#include <utility>

namespace kiln::onnx {
namespace {

// Returns whether any element changed.
template <typename T>
bool SaturateElements(std::span<T> elements) {
  using Limits = std::numeric_limits<int32_t>;
  bool changed = false;
  for (T& element : elements) {
    if (std::in_range<int32_t>(element)) continue;
    element = static_cast<T>(element > 0 ? Limits::max() : Limits::min());
    changed = true;
  }
  return changed;
}

bool Saturate(Tensor& tensor) {
  if (tensor.type == DataType::kInt64) return SaturateElements(tensor.As<int64_t>());
  if (tensor.type == DataType::kUint64) return SaturateElements(tensor.As<uint64_t>());
  return tensor.type == DataType::kUint32 && SaturateElements(tensor.As<uint32_t>());
}

}  // namespace

bool IsWideInteger(DataType type) {
  return type == DataType::kInt64 || type == DataType::kUint64 || type == DataType::kUint32;
}

Value ConstantValue(GraphBuilder& b, absl::StatusOr<Tensor> tensor) {
  if (!tensor.ok()) return {Fail(b, tensor.status())};
  const DataType type = tensor->type;
  const bool saturated = Saturate(*tensor);
  return {b.Constant(*std::move(tensor)), type, saturated};
}

NodeId ExactNode(GraphBuilder& b, const Value& value) {
  if (!value.saturated) return value.node;
  return b.Fail("a constant of " + Name(value.type) + " does not fit 32 bits",
                absl::StatusCode::kOutOfRange);
}

NodeId Fail(GraphBuilder& b, const absl::Status& error) {
  return b.Fail(std::string(error.message()), error.code());
}

NodeId Refuse(GraphBuilder& b, const std::string& what) {
  return b.Fail(what + " is not supported", absl::StatusCode::kUnimplemented);
}

}  // namespace kiln::onnx
