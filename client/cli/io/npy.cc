#include "client/cli/io/npy.h"

#include <algorithm>
#include <array>
#include <optional>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "client/cli/io/permute.h"
#include "plan_format/support/status_macros.h"

namespace kiln {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr size_t kHeaderAlignment = 64;
constexpr size_t kLargestRank = 64;

constexpr std::array<std::pair<DataType, const char*>, 12> kTypeCodes = {{
    {DataType::kFloat16, "f2"},
    {DataType::kFloat32, "f4"},
    {DataType::kFloat64, "f8"},
    {DataType::kInt8, "i1"},
    {DataType::kInt16, "i2"},
    {DataType::kInt32, "i4"},
    {DataType::kInt64, "i8"},
    {DataType::kUint8, "u1"},
    {DataType::kUint16, "u2"},
    {DataType::kUint32, "u4"},
    {DataType::kUint64, "u8"},
    {DataType::kBool, "b1"},
}};

struct Header {
  DataType type = DataType::kFloat32;
  bool big_endian = false;
  bool fortran_order = false;
  Shape shape;
};

absl::Status Damaged(const std::string& cause) {
  return absl::InvalidArgumentError("damaged .npy file: " + cause);
}

// Splits off the header, a Python dictionary, and leaves the elements in `file`.
absl::StatusOr<std::string> TakeDictionary(std::string_view& file) {
  const size_t length_at = kMagic.size() + 2;
  if (file.size() < length_at + 4) return Damaged("it is truncated");
  const int version = static_cast<uint8_t>(file[kMagic.size()]);
  if (version < 1 || version > 3) {
    return absl::InvalidArgumentError(absl::StrCat("unknown .npy version ", version));
  }
  const size_t length_bytes = version == 1 ? 2 : 4;
  size_t length = 0;
  for (size_t i = 0; i < length_bytes; ++i) {
    length |= size_t{static_cast<uint8_t>(file[length_at + i])} << (8 * i);
  }
  file.remove_prefix(length_at + length_bytes);
  if (file.size() < length) return Damaged("its header is truncated");
  std::string dictionary(file.substr(0, length));
  file.remove_prefix(length);

  std::erase_if(dictionary, absl::ascii_isspace);
  std::ranges::replace(dictionary, '"', '\'');
  return dictionary;
}

// What stands between `before` and the next `after`.
std::optional<std::string> Between(const std::string& text, std::string_view before, char after) {
  const size_t found = text.find(before);
  if (found == std::string::npos) return std::nullopt;
  const size_t begin = found + before.size();
  const size_t end = text.find(after, begin);
  if (end == std::string::npos) return std::nullopt;
  return text.substr(begin, end - begin);
}

absl::StatusOr<DataType> ParseType(const std::string& descriptor) {
  const size_t order_marks = descriptor.find_first_of("<>|=") == 0 ? 1 : 0;
  for (const auto& [type, code] : kTypeCodes) {
    if (descriptor.substr(order_marks) == code) return type;
  }
  return absl::InvalidArgumentError(
      absl::StrCat("the dtype '", absl::CHexEscape(descriptor),
                   "' is not a bool, an integer or a float of at most 64 bits"));
}

absl::StatusOr<Shape> ParseShape(const std::string& tuple) {
  Shape shape;
  for (const absl::string_view number : absl::StrSplit(tuple, ',', absl::SkipEmpty())) {
    int64_t extent = 0;
    // Python 2 wrote an L after a long integer.
    if (!absl::SimpleAtoi(absl::StripSuffix(number, "L"), &extent) || extent < 0) {
      return Damaged("its shape is not a list of extents");
    }
    shape.push_back(extent);
  }
  if (shape.size() > kLargestRank) return Damaged("its shape has too many axes");
  return shape;
}

absl::StatusOr<Header> ParseHeader(const std::string& dictionary) {
  const auto has = [&](const char* text) { return dictionary.find(text) != std::string::npos; };
  if (has("'descr':[")) {
    return absl::InvalidArgumentError("the dtype is structured; save one field as a plain array");
  }
  const std::optional<std::string> descriptor = Between(dictionary, "'descr':'", '\'');
  const std::optional<std::string> tuple = Between(dictionary, "'shape':(", ')');
  Header header{.fortran_order = has("'fortran_order':True")};
  if (!descriptor || !tuple || !(header.fortran_order || has("'fortran_order':False"))) {
    return Damaged("its header lacks descr, fortran_order or shape");
  }
  header.big_endian = descriptor->starts_with('>');
  KILN_ASSIGN_OR_RETURN(header.type, ParseType(*descriptor));
  KILN_ASSIGN_OR_RETURN(header.shape, ParseShape(*tuple));
  return header;
}

absl::Status CheckSize(const Header& header, size_t present) {
  int64_t bytes = SizeOf(header.type);
  for (const int64_t extent : header.shape) {
    if (__builtin_mul_overflow(bytes, std::max<int64_t>(extent, 1), &bytes)) {
      return Damaged("its shape is too large");
    }
  }
  if (ElementCount(header.shape) == 0) bytes = 0;
  if (std::cmp_equal(bytes, present)) return absl::OkStatus();
  return Damaged(absl::StrCat(std::cmp_less(present, bytes) ? "it is truncated: " : "",
                              Name(header.type), " ", ToString(header.shape), " takes ", bytes,
                              " bytes, and it has ", present));
}

void SwapByteOrder(Tensor& tensor) {
  const int size = SizeOf(tensor.type);
  for (auto element = tensor.bytes.begin(); element != tensor.bytes.end(); element += size) {
    std::reverse(element, element + size);
  }
}

// Fortran order is the C order of the transpose.
Tensor FromFortranOrder(Tensor tensor) {
  std::ranges::reverse(tensor.shape);
  std::vector<int> axes;
  for (int axis = static_cast<int>(tensor.shape.size()); axis-- > 0;) axes.push_back(axis);
  return Permute(tensor, axes);
}

}  // namespace

bool LooksLikeNpy(std::string_view file) { return file.starts_with(kMagic); }

absl::StatusOr<Tensor> DecodeNpy(std::string_view file) {
  if (!LooksLikeNpy(file)) return absl::InvalidArgumentError("not a .npy file");
  KILN_ASSIGN_OR_RETURN(const std::string dictionary, TakeDictionary(file));
  KILN_ASSIGN_OR_RETURN(const Header header, ParseHeader(dictionary));
  KILN_RETURN_IF_ERROR(CheckSize(header, file.size()));

  Tensor tensor{header.type, header.shape, {file.begin(), file.end()}};
  if (header.big_endian) SwapByteOrder(tensor);
  if (header.fortran_order) return FromFortranOrder(std::move(tensor));
  return tensor;
}

std::string EncodeNpy(const Tensor& tensor) {
  const char* code =
      std::ranges::find(kTypeCodes, tensor.type, &decltype(kTypeCodes)::value_type::first)->second;
  std::string dictionary =
      absl::StrCat("{'descr': '", SizeOf(tensor.type) == 1 ? "|" : "<", code,
                   "', 'fortran_order': False, 'shape': (", absl::StrJoin(tensor.shape, ", "),
                   tensor.shape.size() == 1 ? "," : "", "), }");
  const size_t unpadded = kMagic.size() + 4 + dictionary.size() + 1;
  dictionary.append((kHeaderAlignment - unpadded % kHeaderAlignment) % kHeaderAlignment, ' ');
  dictionary += '\n';

  std::string file(kMagic);
  file += {1, 0, static_cast<char>(dictionary.size()), static_cast<char>(dictionary.size() >> 8)};
  file += dictionary;
  file.append(tensor.bytes.begin(), tensor.bytes.end());
  return file;
}

}  // namespace kiln
