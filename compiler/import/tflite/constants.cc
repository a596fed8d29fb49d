#include "compiler/import/tflite/constants.h"

#include <algorithm>
#include <cstring>
#include <span>
#include <utility>

#include "absl/strings/str_cat.h"
#include "compiler/import/tflite/sparse.h"
#include "plan_format/support/status_macros.h"

namespace kiln::tflite {
namespace {

constexpr int kByteBits = 8;

int StoredBits(fb::TensorType type) {
  if (type == fb::TensorType::INT2) return 2;
  if (type == fb::TensorType::INT4 || type == fb::TensorType::UINT4) return 4;
  if (type == fb::TensorType::BFLOAT16) return 16;
  return kByteBits * SizeOf(DataTypeOf(type).value_or(DataType::kUint8));
}

// The first element is in the lowest bits of a byte.
void UnpackIntegers(std::string_view data, int bits, Tensor& values) {
  const int sign = values.type == DataType::kInt8 ? 1 << (bits - 1) : 0;
  size_t bit = 0;
  for (uint8_t& value : values.bytes) {
    const int byte = static_cast<uint8_t>(data[bit / kByteBits]);
    const int field = (byte >> (bit % kByteBits)) & ((1 << bits) - 1);
    value = static_cast<uint8_t>((field ^ sign) - sign);
    bit += bits;
  }
}

// A bfloat16 is the upper half of a float.
void WidenBfloats(std::string_view data, Tensor& values) {
  for (size_t i = 0; i < values.bytes.size() / sizeof(float); ++i) {
    std::memcpy(&values.bytes[4 * i + 2], &data[2 * i], 2);
  }
}

// The first `count` elements of `data`, in whole bytes each.
absl::StatusOr<Tensor> ReadElements(const TensorInfo& tensor, int64_t count) {
  const int bits = StoredBits(tensor.type);
  const int64_t needed = (count * bits + kByteBits - 1) / kByteBits;
  if (std::ssize(tensor.data) < needed) {
    return absl::InvalidArgumentError(absl::StrCat(Name(tensor.type), ToString(tensor.shape),
                                                   " needs ", needed, " bytes, but its buffer has ",
                                                   tensor.data.size()));
  }
  const DataType type = DataTypeOf(tensor.type).value_or(DataType::kUint8);
  if (!IsPacked(tensor.type)) {
    const auto* bytes = reinterpret_cast<const uint8_t*>(tensor.data.data());
    return Tensor{type, {count}, {bytes, bytes + needed}};
  }
  Tensor values = Tensor::Zeros(type, {count});
  if (tensor.type == fb::TensorType::BFLOAT16) {
    WidenBfloats(tensor.data, values);
  } else {
    UnpackIntegers(tensor.data, bits, values);
  }
  return values;
}

absl::StatusOr<Tensor> ReadDense(const TensorInfo& tensor) {
  const fb::Sparsity* sparsity = tensor.table->sparsity();
  const int64_t count = sparsity == nullptr
                            ? ElementCount(tensor.shape)
                            : std::ssize(tensor.data) * kByteBits / StoredBits(tensor.type);
  KILN_ASSIGN_OR_RETURN(Tensor values, ReadElements(tensor, count));
  if (sparsity != nullptr) return Densify(*sparsity, values, tensor.shape);
  values.shape = tensor.shape;
  return values;
}

absl::StatusOr<Tensor> Dequantize(const Tensor& stored, const AffineScale& scale) {
  KILN_ASSIGN_OR_RETURN(Tensor real, Convert(stored, DataType::kFloat32));
  const std::span<float> values = real.As<float>();
  const size_t channels = scale.scales.size();
  const size_t run = channels == 1
                         ? values.size()
                         : ElementCount({real.shape.begin() + scale.axis + 1, real.shape.end()});
  for (size_t first = 0; first < values.size(); first += run) {
    const size_t channel = first / run % channels;
    const auto zero_point = static_cast<float>(scale.zero_points[channel]);
    const float step = scale.scales[channel];
    for (float& value : values.subspan(first, run)) value = (value - zero_point) * step;
  }
  return real;
}

}  // namespace

bool IsPacked(fb::TensorType type) {
  return StoredBits(type) < kByteBits || type == fb::TensorType::BFLOAT16;
}

absl::StatusOr<Tensor> DecodeConstant(const TensorInfo& tensor) {
  KILN_ASSIGN_OR_RETURN(Tensor dense, ReadDense(tensor));
  if (tensor.quantization) return Dequantize(dense, *tensor.quantization);
  return dense;
}

}  // namespace kiln::tflite
