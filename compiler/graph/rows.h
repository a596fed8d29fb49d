#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "compiler/graph/graph.h"

// Walks over several strided tensors at once, a row at a time.
namespace kiln {

// Row-major strides in elements. An extent of 1 gets stride 0, so that it broadcasts.
inline Ints BroadcastStrides(const Shape& shape) {
  Ints strides(shape.size());
  int64_t stride = 1;
  for (size_t axis = shape.size(); axis-- > 0;) {
    strides[axis] = shape[axis] == 1 ? 0 : stride;
    stride *= shape[axis];
  }
  return strides;
}

// `count` elements of each of N tensors, at first, first + step, ...
template <size_t N>
struct Row {
  int64_t count = 1;
  std::array<int64_t, N> first{};
  std::array<int64_t, N> step{};

  int64_t Index(size_t tensor, int64_t i) const { return first[tensor] + i * step[tensor]; }
};

// The axes of a shape, innermost first, with those joined that are contiguous in every tensor.
template <size_t N>
std::vector<Row<N>> JoinAxes(const Shape& shape, const std::array<Ints, N>& strides) {
  std::vector<Row<N>> axes;
  for (size_t axis = shape.size(); axis-- > 0;) {
    if (shape[axis] == 1) continue;
    Row<N> next{shape[axis]};
    bool joins = !axes.empty();
    for (size_t t = 0; t < N; ++t) {
      next.step[t] = strides[t][axis];
      joins = joins && next.step[t] == axes.back().step[t] * axes.back().count;
    }
    if (joins) {
      axes.back().count *= next.count;
    } else {
      axes.push_back(next);
    }
  }
  if (axes.empty()) axes.emplace_back();
  return axes;
}

// Calls visit(row) for rows that cover a shape that is not empty, in row-major order.
template <size_t N, typename Visit>
void ForEachRow(const Shape& shape, const std::array<Ints, N>& strides, Visit visit) {
  const std::vector<Row<N>> axes = JoinAxes(shape, strides);
  Ints position(axes.size(), 0);
  Row<N> row = axes.front();
  size_t axis = 0;
  while (axis < axes.size()) {
    visit(row);
    for (axis = 1; axis < axes.size(); ++axis) {
      const int64_t move = position[axis] + 1 < axes[axis].count ? 1 : -position[axis];
      position[axis] += move;
      for (size_t t = 0; t < N; ++t) row.first[t] += move * axes[axis].step[t];
      if (move == 1) break;
    }
  }
}

// sums += vector * matrix, where the matrix's rows are `row_stride` apart.
template <typename T>
void AddProduct(std::span<const T> vector, const T* matrix, int64_t row_stride, std::span<T> sums) {
  for (const T factor : vector) {
    for (size_t i = 0; i < sums.size(); ++i) sums[i] += factor * matrix[i];
    matrix += row_stride;
  }
}

}  // namespace kiln
