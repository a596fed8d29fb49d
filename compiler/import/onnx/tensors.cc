#include "compiler/import/onnx/tensors.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <optional>

#include "absl/strings/str_cat.h"
#include "compiler/graph/limits.h"
#include "plan_format/support/status_macros.h"

namespace kiln::onnx {
namespace {

using enum DataType;

struct ElementType {
  std::optional<DataType> supported;
  const char* name = "";
};

// In the order of their numbers in the standard.
// clang-format off
constexpr auto kElementTypes = std::to_array<ElementType>({
    {{}, "undefined"}, {kFloat32}, {kUint8}, {kInt8}, {kUint16}, {kInt16}, {kInt32}, {kInt64},
    {{}, "string"}, {kBool}, {kFloat16}, {kFloat64}, {kUint32}, {kUint64},
    {{}, "complex64"}, {{}, "complex128"}, {{}, "bfloat16"},
    {{}, "float8e4m3fn"}, {{}, "float8e4m3fnuz"}, {{}, "float8e5m2"}, {{}, "float8e5m2fnuz"},
    {{}, "uint4"}, {{}, "int4"}, {{}, "float4e2m1"}, {{}, "float8e8m0"}, {{}, "uint2"},
    {{}, "int2"}, {{}, "float6e2m3"}, {{}, "float6e3m2"},
});
// clang-format on

// A sparse tensor costs memory that its file does not account for.
constexpr int64_t kMaxSparseElements = kMaxFoldedBytes / 32;

// The low `size` bytes of each number, which are its first on a little-endian host.
template <typename T>
std::vector<uint8_t> Pack(const google::protobuf::RepeatedField<T>& numbers, size_t size) {
  std::vector<uint8_t> bytes(numbers.size() * size);
  for (int i = 0; i < numbers.size(); ++i) std::memcpy(&bytes[i * size], &numbers[i], size);
  return bytes;
}

// Empty if the elements are in another field.
std::span<const uint8_t> RawBytes(const TensorProto& proto, DataType type,
                                  const SharedBytes& file) {
  const TensorProto::FileRange& range = proto.data_in_file();
  std::string_view raw = proto.raw_data();
  if (raw.empty() && (type == kFloat32 || !range.is_float_data())) {
    raw = file.Slice(range.offset(), range.size()).view();
  }
  return {reinterpret_cast<const uint8_t*>(raw.data()), raw.size()};
}

std::vector<uint8_t> ElementBytes(const TensorProto& proto, DataType type,
                                  const SharedBytes& file) {
  if (const auto raw = RawBytes(proto, type, file); !raw.empty()) return {raw.begin(), raw.end()};
  const size_t size = SizeOf(type);
  if (type == kFloat32) return Pack(proto.float_data(), size);
  if (type == kFloat64) return Pack(proto.double_data(), size);
  if (type == kInt64) return Pack(proto.int64_data(), size);
  if (type == kUint32 || type == kUint64) return Pack(proto.uint64_data(), size);
  return Pack(proto.int32_data(), size);
}

absl::StatusOr<Shape> ShapeOfData(const TensorProto& proto, int64_t max_elements) {
  Shape shape(proto.dims().begin(), proto.dims().end());
  KILN_RETURN_IF_ERROR(CheckShape(shape, kMaxRank, max_elements));
  if (proto.is_external()) {
    return absl::InvalidArgumentError("its external data did not come with the model");
  }
  return shape;
}

absl::Status WrongSize(const std::string& type, const Shape& shape, size_t bytes) {
  return absl::InvalidArgumentError(
      absl::StrCat("a tensor of ", type, ToString(shape), " cannot have ", bytes, " bytes"));
}

// The row-major index of `coordinates`, unless they lie outside.
std::optional<int64_t> FlatIndex(std::span<const int64_t> coordinates, const Shape& shape) {
  int64_t index = 0;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (coordinates[axis] < 0 || coordinates[axis] >= shape[axis]) return std::nullopt;
    index = index * shape[axis] + coordinates[axis];
  }
  return index;
}

}  // namespace

absl::StatusOr<DataType> DecodeDataType(int64_t element_type) {
  std::string name = absl::StrCat("number ", element_type);
  if (element_type >= 0 && element_type < std::ssize(kElementTypes)) {
    const ElementType& known = kElementTypes[element_type];
    if (known.supported) return *known.supported;
    name = known.name;
  }
  return absl::UnimplementedError(absl::StrCat("the dtype ", name, " is not supported"));
}

std::optional<Encoding> NarrowEncoding(int64_t element_type) {
  if (element_type < 0 || element_type >= std::ssize(kElementTypes)) return std::nullopt;
  using enum Encoding;
  for (const Encoding encoding : {kBfloat16, kInt4, kUint4, kInt2, kUint2}) {
    if (Name(encoding) == kElementTypes[element_type].name) return encoding;
  }
  return std::nullopt;
}

std::optional<Encoding> WeightEncoding(int64_t element_type) {
  const absl::StatusOr<DataType> type = DecodeDataType(element_type);
  return type.ok() ? EncodingOf(*type) : NarrowEncoding(element_type);
}

absl::StatusOr<PackedTensor> DecodeWeights(const TensorProto& proto, Encoding encoding,
                                           const SharedBytes& file) {
  const bool are_floats = encoding == Encoding::kFloat32;
  KILN_ASSIGN_OR_RETURN(const Shape shape,
                        ShapeOfData(proto, are_floats ? kMaxElements : kMaxWeights));
  // An entry of int32_data holds one number of 16 bits, or one byte of integers.
  const DataType entry = are_floats ? kFloat32 : IsInteger(encoding) ? kUint8 : kUint16;
  const PackedTensor weights =
      proto.has_data_in_file() && proto.raw_data().empty()
          ? PackedTensor(encoding, shape, RawBytes(proto, entry, file), file.owner())
          : PackedTensor::Owning(encoding, shape, ElementBytes(proto, entry, file));
  if (std::ssize(weights.storage()) != PackedBytes(encoding, ElementCount(shape))) {
    return WrongSize(Name(encoding), shape, weights.storage().size());
  }
  return weights;
}

absl::StatusOr<Tensor> DecodeTensor(const TensorProto& proto, const SharedBytes& file) {
  KILN_ASSIGN_OR_RETURN(const DataType type, DecodeDataType(proto.data_type()));
  KILN_ASSIGN_OR_RETURN(const Shape shape, ShapeOfData(proto, kMaxElements));
  Tensor tensor{type, shape, ElementBytes(proto, type, file)};
  if (std::ssize(tensor.bytes) != ElementCount(shape) * SizeOf(type)) {
    return WrongSize(Name(type), shape, tensor.bytes.size());
  }
  return tensor;
}

absl::StatusOr<Tensor> DecodeTensor(const SparseTensorProto& proto, const SharedBytes& file) {
  KILN_ASSIGN_OR_RETURN(const Tensor values, DecodeTensor(proto.values(), file));
  KILN_ASSIGN_OR_RETURN(Tensor indices, DecodeTensor(proto.indices(), file));
  KILN_ASSIGN_OR_RETURN(indices, Convert(indices, kInt64));
  const Shape shape(proto.dims().begin(), proto.dims().end());
  KILN_RETURN_IF_ERROR(CheckShape(shape));
  if (ElementCount(shape) > kMaxSparseElements) {
    return absl::ResourceExhaustedError(
        absl::StrCat("a sparse tensor is over the limit of ", kMaxSparseElements, " elements"));
  }
  const Shape indexed = indices.shape.size() == 2 ? shape : Shape{ElementCount(shape)};
  const int64_t count = ElementCount(values.shape);
  if (ElementCount(indices.shape) != count * std::ssize(indexed)) {
    return absl::InvalidArgumentError("a sparse tensor's indices do not match its values");
  }
  Tensor dense = Tensor::Zeros(values.type, shape);
  const int size = SizeOf(values.type);
  for (int64_t i = 0; i < count; ++i) {
    const auto index = FlatIndex(indices.As<int64_t>().subspan(i * indexed.size()), indexed);
    if (!index) return absl::InvalidArgumentError("a sparse tensor's index is out of range");
    std::copy_n(&values.bytes[i * size], size, &dense.bytes[*index * size]);
  }
  return dense;
}

absl::StatusOr<Tensor> DecodeTensor(const AttributeProto& proto, const SharedBytes& file) {
  switch (proto.kind()) {
    case AttributeProto::TENSOR:
      return DecodeTensor(proto.t(), file);
    case AttributeProto::SPARSE_TENSOR:
      return DecodeTensor(proto.sparse_tensor(), file);
    case AttributeProto::INTS:
      return Tensor{kInt64, {proto.ints_size()}, Pack(proto.ints(), SizeOf(kInt64))};
    case AttributeProto::INT: {
      Tensor scalar = Tensor::Zeros(kInt64, {});
      scalar.As<int64_t>()[0] = proto.i();
      return scalar;
    }
    default:
      return absl::InvalidArgumentError("the attribute '" + proto.name() + "' must be a tensor");
  }
}

}  // namespace kiln::onnx
