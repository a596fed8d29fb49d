#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "compiler/graph/selection.h"
#include "plan_format/plan/tensor.h"

namespace kiln {

// How weights are stored. A number's bits are its code. All but kFloat32 are narrow.
enum class Encoding : uint8_t {
  kFloat32,
  kFloat16,
  kBfloat16,
  kInt8,
  kUint8,
  kInt4,
  kUint4,
  kInt2,
  kUint2
};

int BitsOf(Encoding encoding);
bool IsInteger(Encoding encoding);
// The least number of a signed integer encoding, and 0 for any other.
int LeastOf(Encoding encoding);
// "bfloat16", "int4".
std::string Name(Encoding encoding);
// Unset if tensors of the type are not held as their codes.
std::optional<Encoding> EncodingOf(DataType type);
// What so many codes take, side by side.
int64_t PackedBytes(Encoding encoding, int64_t count);

// Unset if the encoding has no such number.
std::optional<uint32_t> CodeOf(Encoding encoding, double number);
// Replaces each code with the bits of its number, as a kFloat32 or a kInt32. A float holds each
// number exactly.
void DecodeInPlace(Encoding encoding, DataType type, std::span<uint32_t> codes);
// Writes codes of so many bits side by side. The rest of the last byte is zeros.
void PackCodes(std::span<const uint32_t> codes, int bits, uint8_t* to);

// A strided view of codes that never change, mostly in a model's file. Copies and views share them.
// The first code of a byte is in its lowest bits, and nothing need be aligned.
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

  // The number at a row-major position.
  float At(int64_t position) const;
  // The selected codes, each in an element of a kUint32 tensor.
  Tensor ReadCodes(const Selection& selection) const;
  // All the numbers, as kFloat32 or kInt32.
  Tensor Unpack(DataType type) const;

  // These take what GraphBuilder has checked, and no result is empty. It is unset if no strides
  // describe it.
  std::optional<PackedTensor> Reshaped(const Shape& shape) const;
  PackedTensor Transposed(std::span<const int64_t> permutation) const;
  // As op::Slice.
  std::optional<PackedTensor> Sliced(std::span<const int64_t> start, std::span<const int64_t> step,
                                     const Shape& shape) const;
  // The transpose that is quickest to read.
  PackedTensor InStorageOrder() const;

 private:
  Encoding encoding_;
  Shape shape_;
  // Both count codes.
  Ints strides_;
  int64_t first_ = 0;
  std::span<const uint8_t> bytes_;
  std::shared_ptr<const void> owner_;
};

}  // namespace kiln
