#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "plan_format/plan/tensor.h"

namespace kiln {

// How a number is held in fewer than 32 bits. Those bits are its code.
enum class Encoding : uint8_t { kFloat16, kBfloat16, kInt8, kUint8, kInt4, kUint4, kInt2, kUint2 };

int BitsOf(Encoding encoding);
bool IsInteger(Encoding encoding);
// The least number of a signed integer encoding, and 0 for any other.
int LeastOf(Encoding encoding);
// "bfloat16", "int4".
std::string Name(Encoding encoding);
// Unset if the type takes 32 bits or more on the GPU.
std::optional<Encoding> EncodingOf(DataType type);
// What so many codes take, side by side.
int64_t PackedBytes(Encoding encoding, int64_t count);

// A strided view of codes that never change. Copies share them, and so do transposes, slices and
// most reshapes. The first code of a byte is in its lowest bits.
class PackedTensor {
 public:
  // `bytes` holds the codes in row-major order, and has at least PackedBytes of them. `owner` keeps
  // it alive.
  PackedTensor(Encoding encoding, Shape shape, std::span<const uint8_t> bytes,
               std::shared_ptr<const void> owner);
  static PackedTensor Owning(Encoding encoding, Shape shape, std::vector<uint8_t> bytes);

  Encoding encoding() const { return encoding_; }
  const Shape& shape() const { return shape_; }
  // All that it is a view of.
  std::span<const uint8_t> storage() const { return bytes_; }
  // Equal for views that read equal storage alike.
  std::string DescribeView() const;
  // Whether the storage starts with its codes, in row-major order.
  bool IsRowMajor() const;

  // The number at a row-major position. A float holds each exactly.
  float At(int64_t position) const;
  // All the numbers, as kFloat32 or kInt32.
  Tensor Unpack(DataType type) const;
  float LargestMagnitude() const;
  // Writes the codes over zeros, as the corner of a row-major tensor of `extents`. Integers are
  // written as their distance from LeastOf.
  void WriteUnsigned(const Shape& extents, uint8_t* to) const;

  // These take what GraphBuilder has checked, and no result is empty.
  PackedTensor Reshaped(const Shape& shape) const;
  PackedTensor Transposed(std::span<const int64_t> permutation) const;
  // As op::Slice. Unset if it needs a fill that has no code.
  std::optional<PackedTensor> Sliced(std::span<const int64_t> start, std::span<const int64_t> step,
                                     const Shape& shape, double fill) const;
  // The indices lie inside the axis.
  PackedTensor Gathered(int axis, std::span<const int64_t> indices) const;
  // The parts have one encoding.
  static PackedTensor Concatenated(std::span<const PackedTensor> parts, int axis,
                                   const Shape& shape);

 private:
  using Strides = std::vector<int64_t>;

  uint32_t CodeAt(int64_t position) const;
  // Each code, with the bits of `flip` inverted, goes to `first` plus its coordinates by `strides`.
  void CopyCodes(uint8_t* to, const Strides& strides, int64_t first, uint32_t flip = 0) const;

  Encoding encoding_;
  Shape shape_;
  // Both count codes.
  Strides strides_;
  int64_t first_ = 0;
  std::span<const uint8_t> bytes_;
  std::shared_ptr<const void> owner_;
};

}  // namespace kiln
