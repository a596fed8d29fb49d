#pragma once

#include <cstdint>
#include <span>

#include "compiler/graph/graph.h"

// The primitives behind EvaluateNode. Each fills in `result`, which arrives as zeros of the node's
// type and shape and is not empty.
namespace kiln {

// An operand's value. Elements have four bytes, as in op::Constant.
struct Argument {
  ValueType type;
  const Shape& shape;
  const uint8_t* bytes;

  template <typename T>
  const T* As() const {
    return reinterpret_cast<const T*>(bytes);
  }
};
using Arguments = std::span<const Argument>;

void Evaluate(const op::Map& map, Arguments arguments, Tensor& result);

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
