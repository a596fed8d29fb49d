#include "compiler/graph/packed_tensor.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <type_traits>
#include <utility>

#include "absl/strings/str_cat.h"
#include "compiler/graph/interval.h"
#include "compiler/graph/rows.h"
#include "plan_format/support/half.h"

namespace kiln {
namespace {

struct EncodingTraits {
  const char* name;
  int bits;
  int least;
};

// In the order of Encoding.
constexpr auto kEncodings = std::to_array<EncodingTraits>({{"float32", 32, 0},
                                                           {"float16", 16, 0},
                                                           {"bfloat16", 16, 0},
                                                           {"int8", 8, -128},
                                                           {"uint8", 8, 0},
                                                           {"int4", 4, -8},
                                                           {"uint4", 4, 0},
                                                           {"int2", 2, -2},
                                                           {"uint2", 2, 0}});

template <int kBits>
using Bits = std::integral_constant<int, kBits>;

// Calls `visit` with the number as a Bits, so that its loops are compiled for each width.
template <typename Visit>
void WithBits(int bits, Visit visit) {
  if (bits == 32) return visit(Bits<32>());
  if (bits == 16) return visit(Bits<16>());
  if (bits == 8) return visit(Bits<8>());
  if (bits == 4) return visit(Bits<4>());
  visit(Bits<2>());
}

template <int kBits>
uint32_t ReadCode(Bits<kBits> /*bits*/, const uint8_t* bytes, int64_t index) {
  if constexpr (kBits < 8) {
    return bytes[index * kBits >> 3] >> (index * kBits & 7) & ((1U << kBits) - 1);
  } else {
    uint32_t code = 0;
    std::memcpy(&code, bytes + index * (kBits / 8), kBits / 8);
    return code;
  }
}

float NumberOf(Encoding encoding, uint32_t code) {
  DecodeInPlace(encoding, DataType::kFloat32, {&code, 1});
  return std::bit_cast<float>(code);
}

// Unset if `to` joins axes that do not follow each other in memory.
std::optional<Ints> StridesAfterReshape(const Shape& from, const Ints& strides, const Shape& to) {
  std::vector<Row<1>> runs = JoinAxes<1>(from, {strides});
  auto run = runs.begin();
  Ints result(to.size());
  for (size_t axis = to.size(); axis-- > 0;) {
    if (to[axis] == 1) continue;
    if (run->count == 1) ++run;
    if (run->count % to[axis] != 0) return std::nullopt;
    result[axis] = run->step[0];
    run->step[0] *= to[axis];
    run->count /= to[axis];
  }
  return result;
}

}  // namespace

int BitsOf(Encoding encoding) { return kEncodings[static_cast<size_t>(encoding)].bits; }
bool IsInteger(Encoding encoding) { return encoding >= Encoding::kInt8; }
int LeastOf(Encoding encoding) { return kEncodings[static_cast<size_t>(encoding)].least; }
std::string Name(Encoding encoding) { return kEncodings[static_cast<size_t>(encoding)].name; }

std::optional<Encoding> EncodingOf(DataType type) {
  if (type == DataType::kFloat32) return Encoding::kFloat32;
  if (type == DataType::kFloat16) return Encoding::kFloat16;
  if (type == DataType::kInt8) return Encoding::kInt8;
  if (type == DataType::kUint8) return Encoding::kUint8;
  return std::nullopt;
}

int64_t PackedBytes(Encoding encoding, int64_t count) { return (count * BitsOf(encoding) + 7) / 8; }

std::optional<uint32_t> CodeOf(Encoding encoding, double number) {
  auto code = std::bit_cast<uint32_t>(static_cast<float>(number));
  if (encoding == Encoding::kFloat32) return code;
  if (encoding == Encoding::kFloat16) code = FloatToHalf(static_cast<float>(number));
  if (encoding == Encoding::kBfloat16) code >>= 16;
  if (IsInteger(encoding)) code = SaturateToInt(number) & ((1U << BitsOf(encoding)) - 1);
  return NumberOf(encoding, code) == number ? std::optional(code) : std::nullopt;
}

void DecodeInPlace(Encoding encoding, DataType type, std::span<uint32_t> codes) {
  const auto replace = [codes](auto number_of) {
    for (uint32_t& code : codes) code = std::bit_cast<uint32_t>(number_of(code));
  };
  const auto integer = [least = LeastOf(encoding)](uint32_t code) {
    return (static_cast<int32_t>(code) ^ -least) + least;
  };
  if (encoding == Encoding::kFloat16) replace([](uint32_t code) { return HalfToFloat(code); });
  if (encoding == Encoding::kBfloat16) replace([](uint32_t code) { return code << 16; });
  if (!IsInteger(encoding)) return;
  if (type == DataType::kInt32) return replace(integer);
  replace([integer](uint32_t code) { return static_cast<float>(integer(code)); });
}

void PackCodes(std::span<const uint32_t> codes, int bits, uint8_t* to) {
  WithBits(bits, [codes, to]<int kBits>(Bits<kBits>) {
    if constexpr (kBits < 8) {
      std::fill_n(to, (codes.size() * kBits + 7) / 8, 0);
      for (size_t i = 0; i < codes.size(); ++i) to[i * kBits / 8] |= codes[i] << i * kBits % 8;
    } else {
      using Unit = std::conditional_t<kBits == 8, uint8_t,
                                      std::conditional_t<kBits == 16, uint16_t, uint32_t>>;
      uint8_t* next = to;
      for (const Unit code : codes) {
        std::memcpy(next, &code, sizeof(code));
        next += sizeof(code);
      }
    }
  });
}

PackedTensor::PackedTensor(Encoding encoding, Shape shape, std::span<const uint8_t> bytes,
                           std::shared_ptr<const void> owner)
    : encoding_(encoding),
      shape_(std::move(shape)),
      strides_(BroadcastStrides(shape_)),
      bytes_(bytes),
      owner_(std::move(owner)) {}

PackedTensor PackedTensor::Owning(Encoding encoding, Shape shape, std::vector<uint8_t> bytes) {
  const auto owner = std::make_shared<const std::vector<uint8_t>>(std::move(bytes));
  return {encoding, std::move(shape), *owner, owner};
}

std::string PackedTensor::DescribeView() const {
  return absl::StrCat(Name(encoding_), ToString(shape_), ToString(strides_), first_);
}

bool PackedTensor::IsRowMajor() const {
  return first_ == 0 && strides_ == BroadcastStrides(shape_);
}

float PackedTensor::At(int64_t position) const {
  int64_t index = first_;
  for (size_t axis = shape_.size(); axis-- > 0; position /= shape_[axis]) {
    index += position % shape_[axis] * strides_[axis];
  }
  uint32_t code = 0;
  WithBits(BitsOf(encoding_), [&](auto bits) { code = ReadCode(bits, bytes_.data(), index); });
  return NumberOf(encoding_, code);
}

Tensor PackedTensor::ReadCodes(const Selection& selection) const {
  const size_t outer = std::max<size_t>(selection.size(), 1) - 1;
  const Ints rows = OffsetsOf(std::span(selection).first(outer), strides_);
  const Ints columns =
      OffsetsOf(std::span(selection).subspan(outer), std::span(strides_).subspan(outer));
  // A narrow strip of columns at a time reads few enough lines of a transposed tensor to keep them
  // in cache.
  constexpr size_t kColumnsInStrip = 16;
  const size_t width = outer > 0 && strides_.back() > 1 ? kColumnsInStrip : columns.size();
  Tensor codes = Tensor::Zeros(DataType::kUint32, ShapeOf(selection));
  WithBits(BitsOf(encoding_), [&, bytes = bytes_.data(), first = first_](auto bits) {
    for (size_t left = 0; left < columns.size(); left += width) {
      const auto strip = std::span(columns).subspan(left, std::min(width, columns.size() - left));
      for (size_t row = 0; row < rows.size(); ++row) {
        uint32_t* to = &codes.As<uint32_t>()[row * columns.size() + left];
        for (const int64_t column : strip)
          *to++ = ReadCode(bits, bytes, first + rows[row] + column);
      }
    }
  });
  return codes;
}

Tensor PackedTensor::Unpack(DataType type) const {
  if (ElementCount(shape_) == 0) return Tensor::Zeros(type, shape_);
  Tensor numbers = ReadCodes(SelectAll(shape_));
  DecodeInPlace(encoding_, type, numbers.As<uint32_t>());
  numbers.type = type;
  return numbers;
}

std::optional<PackedTensor> PackedTensor::Reshaped(const Shape& shape) const {
  std::optional<Ints> strides = StridesAfterReshape(shape_, strides_, shape);
  if (!strides) return std::nullopt;
  PackedTensor view = *this;
  view.shape_ = shape;
  view.strides_ = *std::move(strides);
  return view;
}

PackedTensor PackedTensor::Transposed(std::span<const int64_t> permutation) const {
  PackedTensor view = *this;
  for (size_t axis = 0; axis < permutation.size(); ++axis) {
    view.shape_[axis] = shape_[permutation[axis]];
    view.strides_[axis] = strides_[permutation[axis]];
  }
  return view;
}

std::optional<PackedTensor> PackedTensor::Sliced(std::span<const int64_t> start,
                                                 std::span<const int64_t> step,
                                                 const Shape& shape) const {
  PackedTensor view = *this;
  view.shape_ = shape;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (InsideInterval(start[axis], step[axis], shape[axis], shape_[axis]).size() < shape[axis]) {
      return std::nullopt;
    }
    view.first_ += start[axis] * strides_[axis];
    view.strides_[axis] = shape[axis] > 1 ? strides_[axis] * step[axis] : 0;
  }
  return view;
}

PackedTensor PackedTensor::InStorageOrder() const {
  Ints axes = Consecutive(0, std::ssize(shape_));
  std::ranges::sort(axes, std::greater(), [&](int64_t axis) {
    return shape_[axis] == 1 ? INT64_MAX : std::abs(strides_[axis]);
  });
  return Transposed(axes);
}

}  // namespace kiln
