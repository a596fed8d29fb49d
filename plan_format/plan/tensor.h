#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace kiln {

// Element types of a model's inputs and outputs. The numbers are part of the plan format.
enum class DataType : uint8_t {
  kFloat32,
  kFloat16,
  kFloat64,
  kInt8,
  kUint8,
  kInt16,
  kUint16,
  kInt32,
  kUint32,
  kInt64,
  kUint64,
  kBool,
};

int SizeOf(DataType type);
bool IsFloat(DataType type);
// NumPy's name: "float32", "uint8", "bool".
std::string Name(DataType type);

// Extents, outermost first. A scalar has none.
using Shape = std::vector<int64_t>;

int64_t ElementCount(const Shape& shape);
// "[1, 224, 224, 3]"
std::string ToString(const Shape& shape);

// Dense row-major values in host memory, little-endian. A bool is one byte.
struct Tensor {
  DataType type = DataType::kFloat32;
  Shape shape;
  std::vector<uint8_t> bytes;

  static Tensor Zeros(DataType type, Shape shape);

  // T must have the size of `type`.
  template <typename T>
  std::span<T> As() {
    return {reinterpret_cast<T*>(bytes.data()), bytes.size() / sizeof(T)};
  }
  template <typename T>
  std::span<const T> As() const {
    return {reinterpret_cast<const T*>(bytes.data()), bytes.size() / sizeof(T)};
  }

  bool operator==(const Tensor&) const = default;
};

// A 64-bit integer as a device holds it: low + 2^32 * high, modulo 2^64. Both words are signed, so
// `high` is 0 for a number that fits 32 bits.
struct Words {
  int32_t low = 0;
  int32_t high = 0;

  static constexpr Words Of(int64_t number) {
    const auto low = static_cast<int32_t>(number);
    return {low, static_cast<int32_t>((number >> 32) + (low < 0 ? 1 : 0))};
  }
  constexpr int64_t Joined() const {
    return static_cast<int64_t>((static_cast<uint64_t>(high) << 32) + static_cast<uint64_t>(low));
  }
};

// The same values in another type. Floats round. A value that an integer type cannot hold exactly
// is OutOfRange; anything but zero is true.
absl::StatusOr<Tensor> Convert(const Tensor& tensor, DataType type);
// The same between `count` elements that lie elsewhere, each aligned for its type. Allocates
// nothing.
absl::Status Convert(DataType from_type, const void* from, DataType to_type, void* to,
                     size_t count);

}  // namespace kiln
