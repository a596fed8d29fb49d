#include "compiler/import/tflite/constants.h"

#include <span>
#include <utility>

#include "absl/strings/str_cat.h"
#include "compiler/import/tflite/sparse.h"
#include "plan_format/support/status_macros.h"

namespace kiln::tflite {
namespace {

constexpr int kByteBits = 8;

DataType ElementType(fb::TensorType type) { return DataTypeOf(type).value_or(DataType::kUint8); }

std::optional<Encoding> StoredEncoding(fb::TensorType type) {
  if (type == fb::TensorType::INT2) return Encoding::kInt2;
  if (type == fb::TensorType::INT4) return Encoding::kInt4;
  if (type == fb::TensorType::UINT4) return Encoding::kUint4;
  if (type == fb::TensorType::BFLOAT16) return Encoding::kBfloat16;
  return EncodingOf(ElementType(type));
}

int StoredBits(fb::TensorType type) {
  const std::optional<Encoding> encoding = StoredEncoding(type);
  return encoding ? BitsOf(*encoding) : kByteBits * SizeOf(ElementType(type));
}

// Those of the first `count` elements.
absl::StatusOr<std::span<const uint8_t>> FindBytes(const TensorInfo& tensor, int64_t count) {
  const int64_t needed = (count * StoredBits(tensor.type) + kByteBits - 1) / kByteBits;
  if (std::ssize(tensor.data) < needed) {
    return absl::InvalidArgumentError(absl::StrCat(Name(tensor.type), ToString(tensor.shape),
                                                   " needs ", needed, " bytes, but its buffer has ",
                                                   tensor.data.size()));
  }
  return std::span(reinterpret_cast<const uint8_t*>(tensor.data.data()), needed);
}

// Densify moves whole bytes, so narrow elements are widened to their DataType.
absl::StatusOr<Tensor> ReadSparse(const TensorInfo& tensor) {
  const int64_t count = std::ssize(tensor.data) * kByteBits / StoredBits(tensor.type);
  KILN_ASSIGN_OR_RETURN(const std::span<const uint8_t> bytes, FindBytes(tensor, count));
  Tensor values = {ElementType(tensor.type), {count}, {bytes.begin(), bytes.end()}};
  if (const auto encoding = StoredEncoding(tensor.type); encoding && IsNarrow(tensor.type)) {
    const auto packed = PackedTensor::Owning(*encoding, {count}, std::move(values.bytes));
    KILN_ASSIGN_OR_RETURN(values,
                          Convert(packed.Unpack(DataType::kFloat32), ElementType(tensor.type)));
  }
  return Densify(*tensor.table->sparsity(), values, tensor.shape);
}

}  // namespace

bool IsNarrow(fb::TensorType type) {
  return StoredBits(type) < kByteBits * SizeOf(ElementType(type));
}

bool IsStoredPacked(const TensorInfo& tensor) {
  return StoredEncoding(tensor.type).value_or(Encoding::kFloat32) != Encoding::kFloat32 &&
         !tensor.data.empty() && tensor.table->sparsity() == nullptr;
}

const fb::BlockScheme* BlocksOf(const TensorInfo& tensor) {
  const fb::Quantization* quantization = tensor.table->quantization();
  return quantization == nullptr ? nullptr : quantization->scheme_as_BlockScheme();
}

int64_t HeldBytes(const TensorInfo& tensor) {
  const int64_t count = ElementCount(tensor.shape);
  if (IsStoredPacked(tensor)) return PackedBytes(*StoredEncoding(tensor.type), count);
  return count * static_cast<int64_t>(sizeof(float));
}

absl::StatusOr<NodeId> AddStoredConstant(GraphBuilder& b, const TensorInfo& tensor) {
  if (tensor.table->sparsity() != nullptr) {
    KILN_ASSIGN_OR_RETURN(Tensor dense, ReadSparse(tensor));
    return b.Constant(std::move(dense));
  }
  KILN_ASSIGN_OR_RETURN(const auto bytes, FindBytes(tensor, ElementCount(tensor.shape)));
  if (const std::optional<Encoding> encoding = StoredEncoding(tensor.type)) {
    return b.Constant(PackedTensor(*encoding, tensor.shape, bytes, b.file().owner()));
  }
  return b.Constant(Tensor{ElementType(tensor.type), tensor.shape, {bytes.begin(), bytes.end()}});
}

}  // namespace kiln::tflite
