#pragma once

#include <cmath>
#include <cstdint>
#include <span>
#include <type_traits>

#include "compiler/graph/graph.h"

// The primitives behind EvaluateNode. Each fills in `result`, which arrives as zeros of the node's
// type and shape and is not empty.
namespace kiln {

// An operand's value, typed as in op::Constant.
struct Argument {
  ValueType type;
  const Shape& shape;
  const uint8_t* bytes;

  template <typename T>
  const T* As() const {
    return reinterpret_cast<const T*>(bytes);
  }
};

// Calls `visit` with a zero of the C++ type that holds a value of `type`.
template <typename Visit>
void WithHostType(ValueType type, Visit visit) {
  if (type == ValueType::kFloat) return visit(float{});
  if (type == ValueType::kDouble) return visit(double{});
  if (type == ValueType::kLong) return visit(int64_t{});
  visit(int32_t{});
}

// What kMin and kMax give.
template <typename T>
T Smaller(T x, T y) {
  return y < x || std::isnan(y) ? y : x;
}
template <typename T>
T Larger(T x, T y) {
  return x < y || std::isnan(y) ? y : x;
}

// In which sums and products of integers wrap.
template <typename T>
using Wrapping = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;

// An op that takes floats and gives one. `y` counts only if it has two operands.
double RealFunction(ScalarOp op, double x, double y);

using Arguments = std::span<const Argument>;

void Evaluate(const op::Map& map, Arguments arguments, Tensor& result);
void Evaluate(const op::Dequantize& dequantize, Arguments arguments, Tensor& result);

void Evaluate(const op::Reshape& reshape, Arguments arguments, Tensor& result);
void Evaluate(const op::Transpose& transpose, Arguments arguments, Tensor& result);
void Evaluate(const op::Slice& slice, Arguments arguments, Tensor& result);
void Evaluate(const op::Concat& concat, Arguments arguments, Tensor& result);
void Evaluate(const op::Gather& gather, Arguments arguments, Tensor& result);

void Evaluate(const op::Conv& conv, Arguments arguments, Tensor& result);
void Evaluate(const op::MatMul& matmul, Arguments arguments, Tensor& result);
void Evaluate(const op::Reduce& reduce, Arguments arguments, Tensor& result);
void Evaluate(const op::Pool& pool, Arguments arguments, Tensor& result);
void Evaluate(const op::Scan& scan, Arguments arguments, Tensor& result);

}  // namespace kiln
