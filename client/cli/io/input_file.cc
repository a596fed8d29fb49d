#include "client/cli/io/input_file.h"

#include <algorithm>

#include "absl/strings/str_replace.h"
#include "client/cli/io/npy.h"
#include "plan_format/support/status_macros.h"

namespace kiln {
namespace {

bool AreSameKind(DataType a, DataType b) {
  return IsFloat(a) == IsFloat(b) && (a == DataType::kBool) == (b == DataType::kBool);
}

absl::StatusOr<Tensor> Conform(const Tensor& array, DataType type, const Shape& shape) {
  const auto fits = [](int64_t wanted, int64_t given) { return wanted < 0 || given == wanted; };
  if (!std::ranges::equal(shape, array.shape, fits)) {
    return absl::InvalidArgumentError(
        absl::StrCat("the array has shape ", ToString(array.shape), ", but the model expects ",
                     absl::StrReplaceAll(ToString(shape), {{"-1", "?"}})));
  }
  if (!AreSameKind(array.type, type)) {
    return absl::InvalidArgumentError(absl::StrCat("the array has dtype ", Name(array.type),
                                                   ", but the model expects ", Name(type)));
  }
  return Convert(array, type);
}

}  // namespace

absl::StatusOr<Tensor> DecodeInputFile(std::string_view file, DataType type, const Shape& shape,
                                       const Normalization& normalization) {
  if (LooksLikeImage(file)) return DecodeImage(file, type, shape, normalization);
  if (file.empty()) return absl::InvalidArgumentError("the file is empty");
  if (file.starts_with("PK\x03\x04")) {
    return absl::InvalidArgumentError("this is a .npz or zip archive; write it with numpy.save");
  }
  if (!LooksLikeNpy(file)) return absl::InvalidArgumentError("not a .npy, PNG or JPEG file");
  KILN_ASSIGN_OR_RETURN(const Tensor array, DecodeNpy(file));
  return Conform(array, type, shape);
}

}  // namespace kiln
