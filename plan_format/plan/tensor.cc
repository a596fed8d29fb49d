#include "plan_format/plan/tensor.h"

#include <array>
#include <cmath>
#include <limits>
#include <type_traits>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "plan_format/support/half.h"

namespace kiln {
namespace {

// The element types that have no arithmetic type of their own.
struct Half {
  uint16_t bits;
};
struct Bool {
  uint8_t byte;
};

// Calls `visitor` with a zero of the C++ type that holds one element.
template <typename Visitor>
auto VisitType(DataType type, const Visitor& visitor) {
  // clang-format off
  switch (type) {
    case DataType::kFloat32: return visitor(float{});
    case DataType::kFloat16: return visitor(Half{});
    case DataType::kFloat64: return visitor(double{});
    case DataType::kInt8: return visitor(int8_t{});
    case DataType::kUint8: return visitor(uint8_t{});
    case DataType::kInt16: return visitor(int16_t{});
    case DataType::kUint16: return visitor(uint16_t{});
    case DataType::kInt32: return visitor(int32_t{});
    case DataType::kUint32: return visitor(uint32_t{});
    case DataType::kInt64: return visitor(int64_t{});
    case DataType::kUint64: return visitor(uint64_t{});
    case DataType::kBool: break;
  }
  // clang-format on
  return visitor(Bool{});
}

float NumberIn(Half element) { return HalfToFloat(element.bits); }
int NumberIn(Bool element) { return element.byte != 0 ? 1 : 0; }
template <typename T>
auto NumberIn(T element) {
  return +element;
}

// Whether the number may be stored as a To.
template <typename To, typename Number>
bool Holds(Number number) {
  if constexpr (std::is_same_v<Number, double> && std::is_same_v<To, float>) {
    return std::isinf(static_cast<float>(number)) == std::isinf(number);
  } else if constexpr (!std::is_integral_v<To>) {
    return true;
  } else if constexpr (std::is_integral_v<Number>) {
    return std::in_range<To>(number);
  } else {
    // Both bounds are exact as doubles, which the largest 64-bit integers are not.
    const auto lowest = static_cast<double>(std::numeric_limits<To>::min());
    const double past_highest = std::ldexp(1.0, std::numeric_limits<To>::digits);
    return number >= lowest && number < past_highest && std::trunc(number) == number;
  }
}

template <typename To, typename Number>
To ElementFrom(Number number) {
  if constexpr (std::is_same_v<To, Half>) {
    return {FloatToHalf(static_cast<float>(number))};
  } else if constexpr (std::is_same_v<To, Bool>) {
    return {static_cast<uint8_t>(number != 0)};
  } else {
    return static_cast<To>(number);
  }
}

// Stops at the first element that To cannot hold, and returns how many came before it.
template <typename From, typename To>
size_t ConvertElements(std::span<const From> from, std::span<To> to) {
  for (size_t i = 0; i < from.size(); ++i) {
    const auto number = NumberIn(from[i]);
    if (!Holds<To>(number)) return i;
    to[i] = ElementFrom<To>(number);
  }
  return from.size();
}

std::string ElementText(DataType type, const void* elements, size_t index) {
  return VisitType(type, [&]<typename T>(T) {
    return absl::StrCat(NumberIn(static_cast<const T*>(elements)[index]));
  });
}

}  // namespace

int SizeOf(DataType type) {
  return VisitType(type, [](auto element) { return static_cast<int>(sizeof(element)); });
}

bool IsFloat(DataType type) {
  return type == DataType::kFloat32 || type == DataType::kFloat16 || type == DataType::kFloat64;
}

std::string Name(DataType type) {
  static constexpr std::array kNames = {"float32", "float16", "float64", "int8",  "uint8",  "int16",
                                        "uint16",  "int32",   "uint32",  "int64", "uint64", "bool"};
  const auto number = static_cast<size_t>(type);
  return number < kNames.size() ? kNames[number] : absl::StrCat("type ", number);
}

int64_t ElementCount(const Shape& shape) {
  // Unsigned, because the extents before a zero may overflow.
  uint64_t count = 1;
  for (const int64_t extent : shape) count *= static_cast<uint64_t>(extent);
  return static_cast<int64_t>(count);
}

std::string ToString(const Shape& shape) {
  return absl::StrCat("[", absl::StrJoin(shape, ", "), "]");
}

Tensor Tensor::Zeros(DataType type, Shape shape) {
  std::vector<uint8_t> bytes(ElementCount(shape) * SizeOf(type));
  return {type, std::move(shape), std::move(bytes)};
}

absl::StatusOr<Tensor> Convert(const Tensor& tensor, DataType type) {
  if (tensor.type == type) return tensor;
  const size_t count = tensor.bytes.size() / SizeOf(tensor.type);
  Tensor result{type, tensor.shape, std::vector<uint8_t>(count * SizeOf(type))};
  absl::Status status = Convert(tensor.type, tensor.bytes.data(), type, result.bytes.data(), count);
  if (!status.ok()) return status;
  return result;
}

absl::Status Convert(DataType from_type, const void* from, DataType to_type, void* to,
                     size_t count) {
  const size_t converted = VisitType(from_type, [&]<typename From>(From) {
    return VisitType(to_type, [&]<typename To>(To) {
      return ConvertElements<From, To>({static_cast<const From*>(from), count},
                                       {static_cast<To*>(to), count});
    });
  });
  if (converted == count) return absl::OkStatus();
  return absl::OutOfRangeError(absl::StrCat("element ", converted, " is ",
                                            ElementText(from_type, from, converted), ", which ",
                                            Name(to_type), " cannot hold"));
}

}  // namespace kiln
