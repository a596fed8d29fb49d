#pragma once

#include <algorithm>
#include <bit>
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

// The binary search of an op::Search, for one query.
class SearchProgress {
 public:
  SearchProgress(int64_t length, int32_t query)
      : length_(length),
        query_(query),
        step_(static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(length)))) {}

  bool is_done() const { return step_ == 0; }
  // The position whose value See takes.
  int64_t next() const { return std::min(count_ + step_, length_) - 1; }
  void See(int32_t value) {
    if (value <= query_) {
      count_ = next() + 1;
      is_found_ = value == query_;
    }
    step_ /= 2;
  }
  int32_t ResultOf(const op::Search& search) const {
    if (!search.is_exact) return static_cast<int32_t>(count_);
    return is_found_ ? static_cast<int32_t>(count_ - 1) : kNotFound;
  }

 private:
  int64_t length_;
  int32_t query_;
  int64_t step_;
  int64_t count_ = 0;
  bool is_found_ = false;
};

using Arguments = std::span<const Argument>;

void Evaluate(const op::Map& map, Arguments arguments, Tensor& result);
void Evaluate(const op::Dequantize& dequantize, Arguments arguments, Tensor& result);

void Evaluate(const op::Reshape& reshape, Arguments arguments, Tensor& result);
void Evaluate(const op::Transpose& transpose, Arguments arguments, Tensor& result);
void Evaluate(const op::Slice& slice, Arguments arguments, Tensor& result);
void Evaluate(const op::Concat& concat, Arguments arguments, Tensor& result);
void Evaluate(const op::Update& update, Arguments arguments, Tensor& result);
void Evaluate(const op::Gather& gather, Arguments arguments, Tensor& result);

void Evaluate(const op::Conv& conv, Arguments arguments, Tensor& result);
void Evaluate(const op::MatMul& matmul, Arguments arguments, Tensor& result);
void Evaluate(const op::Reduce& reduce, Arguments arguments, Tensor& result);
void Evaluate(const op::Pool& pool, Arguments arguments, Tensor& result);
void Evaluate(const op::Scan& scan, Arguments arguments, Tensor& result);

void Evaluate(const op::Search& search, Arguments arguments, Tensor& result);
void Evaluate(const op::Suppress& suppress, Arguments arguments, Tensor& result);

}  // namespace kiln
