#include "compiler/graph/packed_tensor.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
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
constexpr auto kEncodings = std::to_array<EncodingTraits>({{"float16", 16, 0},
                                                           {"bfloat16", 16, 0},
                                                           {"int8", 8, -128},
                                                           {"uint8", 8, 0},
                                                           {"int4", 4, -8},
                                                           {"uint4", 4, 0},
                                                           {"int2", 2, -2},
                                                           {"uint2", 2, 0}});

inline uint32_t ReadCode(const uint8_t* bytes, int bits, int64_t index) {
  if (bits == 16) return bytes[2 * index] | bytes[2 * index + 1] << 8;
  const int64_t bit = index * bits;
  return bytes[bit >> 3] >> (bit & 7) & ((1U << bits) - 1);
}

inline void WriteCode(uint8_t* bytes, int bits, int64_t index, uint32_t code) {
  if (bits == 16) {
    bytes[2 * index] = static_cast<uint8_t>(code);
    bytes[2 * index + 1] = static_cast<uint8_t>(code >> 8);
    return;
  }
  const int64_t bit = index * bits;
  uint8_t& byte = bytes[bit >> 3];
  byte = static_cast<uint8_t>((byte & ~(((1U << bits) - 1) << (bit & 7))) | code << (bit & 7));
}

inline float NumberOfCode(Encoding encoding, uint32_t code) {
  if (encoding == Encoding::kFloat16) return HalfToFloat(code);
  if (encoding == Encoding::kBfloat16) return std::bit_cast<float>(code << 16);
  const int least = LeastOf(encoding);
  return static_cast<float>((static_cast<int>(code) ^ -least) + least);
}

std::optional<uint32_t> CodeOfNumber(Encoding encoding, double number) {
  uint32_t code = std::bit_cast<uint32_t>(static_cast<float>(number)) >> 16;
  if (encoding == Encoding::kFloat16) code = FloatToHalf(static_cast<float>(number));
  if (IsInteger(encoding)) code = SaturateToInt(number) & ((1U << BitsOf(encoding)) - 1);
  return NumberOfCode(encoding, code) == number ? std::optional(code) : std::nullopt;
}

std::vector<uint8_t> RoomForCodes(Encoding encoding, const Shape& shape) {
  return std::vector<uint8_t>(PackedBytes(encoding, ElementCount(shape)));
}

// Calls visit(from, to) with each element's position under two sets of strides. A narrow strip of
// columns at a time reads few enough lines of a transposed tensor to keep them in cache.
template <typename Visit>
void ForEachPosition(const Shape& shape, const std::array<Ints, 2>& strides, Visit visit) {
  constexpr int64_t kColumnsInStrip = 64;
  if (ElementCount(shape) == 0) return;
  if (shape.empty()) return visit(0, 0);
  const int64_t columns = shape.back();
  const int64_t width = strides[0].back() > 1 ? kColumnsInStrip : columns;
  Shape strip = shape;
  for (int64_t column = 0; column < columns; column += width) {
    strip.back() = std::min(width, columns - column);
    const int64_t from = column * strides[0].back();
    const int64_t to = column * strides[1].back();
    ForEachRow<2>(strip, strides, [from, to, visit](const Row<2> row) {
      for (int64_t i = 0; i < row.count; ++i) visit(from + row.Index(0, i), to + row.Index(1, i));
    });
  }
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
  if (type == DataType::kFloat16) return Encoding::kFloat16;
  if (type == DataType::kInt8) return Encoding::kInt8;
  if (type == DataType::kUint8) return Encoding::kUint8;
  return std::nullopt;
}

int64_t PackedBytes(Encoding encoding, int64_t count) { return (count * BitsOf(encoding) + 7) / 8; }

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

uint32_t PackedTensor::CodeAt(int64_t position) const {
  int64_t index = first_;
  for (size_t axis = shape_.size(); axis-- > 0; position /= shape_[axis]) {
    index += position % shape_[axis] * strides_[axis];
  }
  return ReadCode(bytes_.data(), BitsOf(encoding_), index);
}

float PackedTensor::At(int64_t position) const { return NumberOfCode(encoding_, CodeAt(position)); }

Tensor PackedTensor::Unpack(DataType type) const {
  Tensor result = Tensor::Zeros(type, shape_);
  const auto fill = [&]<typename T>(T* numbers) {
    ForEachPosition(shape_, {strides_, BroadcastStrides(shape_)},
                    [numbers, bytes = bytes_.data(), bits = BitsOf(encoding_), first = first_,
                     encoding = encoding_](int64_t from, int64_t to) {
                      const uint32_t code = ReadCode(bytes, bits, first + from);
                      numbers[to] = static_cast<T>(NumberOfCode(encoding, code));
                    });
  };
  if (type == DataType::kFloat32) {
    fill(result.As<float>().data());
  } else {
    fill(result.As<int32_t>().data());
  }
  return result;
}

float PackedTensor::LargestMagnitude() const {
  float largest = 0;
  ForEachPosition(shape_, {strides_, strides_}, [&](int64_t from, int64_t /*to*/) {
    const uint32_t code = ReadCode(bytes_.data(), BitsOf(encoding_), first_ + from);
    largest = std::max(largest, std::abs(NumberOfCode(encoding_, code)));
  });
  return largest;
}

void PackedTensor::CopyCodes(uint8_t* to, const Strides& strides, int64_t first,
                             uint32_t flip) const {
  ForEachPosition(shape_, {strides_, strides},
                  [=, bytes = bytes_.data(), bits = BitsOf(encoding_), start = first_](
                      int64_t source, int64_t target) {
                    const uint32_t code = ReadCode(bytes, bits, start + source);
                    WriteCode(to, bits, first + target, code ^ flip);
                  });
}

void PackedTensor::WriteUnsigned(const Shape& extents, uint8_t* to) const {
  CopyCodes(to, BroadcastStrides(extents), 0, -LeastOf(encoding_));
}

PackedTensor PackedTensor::Reshaped(const Shape& shape) const {
  if (std::optional<Ints> strides = StridesAfterReshape(shape_, strides_, shape)) {
    PackedTensor view = *this;
    view.shape_ = shape;
    view.strides_ = *std::move(strides);
    return view;
  }
  std::vector<uint8_t> codes = RoomForCodes(encoding_, shape);
  CopyCodes(codes.data(), BroadcastStrides(shape_), 0);
  return Owning(encoding_, shape, std::move(codes));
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
                                                 std::span<const int64_t> step, const Shape& shape,
                                                 double fill) const {
  const Strides result_strides = BroadcastStrides(shape);
  PackedTensor inside = *this;
  int64_t corner = 0;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const auto [begin, end] = InsideInterval(start[axis], step[axis], shape[axis], shape_[axis]);
    inside.shape_[axis] = end - begin;
    inside.first_ += (start[axis] + begin * step[axis]) * strides_[axis];
    inside.strides_[axis] = end - begin > 1 ? strides_[axis] * step[axis] : 0;
    corner += begin * result_strides[axis];
  }
  if (inside.shape_ == shape) return inside;
  const std::optional<uint32_t> outside = CodeOfNumber(encoding_, fill);
  if (!outside) return std::nullopt;
  std::vector<uint8_t> codes = RoomForCodes(encoding_, shape);
  for (int64_t i = ElementCount(shape); *outside != 0 && i-- > 0;) {
    WriteCode(codes.data(), BitsOf(encoding_), i, *outside);
  }
  inside.CopyCodes(codes.data(), result_strides, corner);
  return Owning(encoding_, shape, std::move(codes));
}

PackedTensor PackedTensor::Gathered(int axis, std::span<const int64_t> indices) const {
  Shape shape = shape_;
  shape[axis] = std::ssize(indices);
  const int64_t blocks = ElementCount({shape.begin(), shape.begin() + axis});
  const int64_t item = ElementCount({shape.begin() + axis + 1, shape.end()});
  std::vector<uint8_t> codes = RoomForCodes(encoding_, shape);
  int64_t to = 0;
  for (int64_t block = 0; block < blocks; ++block) {
    for (const int64_t index : indices) {
      const int64_t from = (block * shape_[axis] + index) * item;
      for (int64_t i = 0; i < item; ++i) {
        WriteCode(codes.data(), BitsOf(encoding_), to++, CodeAt(from + i));
      }
    }
  }
  return Owning(encoding_, std::move(shape), std::move(codes));
}

PackedTensor PackedTensor::Concatenated(std::span<const PackedTensor> parts, int axis,
                                        const Shape& shape) {
  const Encoding encoding = parts.front().encoding_;
  const Strides strides = BroadcastStrides(shape);
  std::vector<uint8_t> codes = RoomForCodes(encoding, shape);
  int64_t offset = 0;
  for (const PackedTensor& part : parts) {
    part.CopyCodes(codes.data(), strides, offset * strides[axis]);
    offset += part.shape_[axis];
  }
  return Owning(encoding, shape, std::move(codes));
}

}  // namespace kiln
