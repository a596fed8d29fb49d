#pragma once

#include <cstdint>
#include <initializer_list>
#include <random>
#include <utility>

#include "compiler/graph/graph.h"

namespace kiln {

// Draws without the standard distributions, whose results differ between libraries.
class Random {
 public:
  explicit Random(uint64_t seed) : engine_(seed) {}

  // Both ends count.
  int64_t Between(int64_t low, int64_t high) {
    return low + static_cast<int64_t>(engine_() % static_cast<uint64_t>(high - low + 1));
  }
  int64_t Below(int64_t count) { return Between(0, count - 1); }
  bool OneIn(int64_t count) { return Below(count) == 0; }
  template <typename T>
  T Among(std::initializer_list<T> choices) {
    return choices.begin()[Below(std::ssize(choices))];
  }

  Ints Permutation(int count) {
    Ints order;
    for (int i = 0; i < count; ++i) {
      order.push_back(i);
      std::swap(order.back(), order[Between(0, i)]);
    }
    return order;
  }

  // A multiple of 1/16 from -2 to 2, or a small int, or 0 or 1. A half holds each exactly.
  double ExactValue(ValueType type) {
    if (type == ValueType::kFloat) return static_cast<double>(Between(-32, 32)) / 16;
    return static_cast<double>(type == ValueType::kInt ? Between(-9, 9) : Between(0, 1));
  }

  Tensor ExactTensor(DataType type, const Shape& shape) {
    Tensor values = Tensor::Zeros(DataType::kFloat64, shape);
    for (double& value : values.As<double>()) {
      value = ExactValue(ValueTypeOf(type));
      if (type == DataType::kUint8) value = 14 * (value + 9);
    }
    return Convert(values, type).value();
  }

 private:
  std::mt19937_64 engine_;
};

}  // namespace kiln
