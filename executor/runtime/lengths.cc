#include "executor/runtime/lengths.h"

#include "absl/strings/str_cat.h"
#include "plan_format/support/status_macros.h"

namespace kiln {

Lengths::Lengths(Executable& executable, std::span<const Dimension> dimensions)
    : executable_(executable), dimensions_(dimensions) {
  for (const Dimension& dimension : dimensions) {
    const auto bound = static_cast<int32_t>(dimension.bound);
    lengths_.push_back({.value = bound, .asked = bound});
  }
}

absl::Status Lengths::Upload(std::span<const IoPort> inputs) {
  for (Length& length : lengths_) length.source = nullptr;
  for (const IoPort& input : inputs) {
    for (const auto [axis, dimension] : input.bounded_axes()) {
      Length& length = lengths_[dimension];
      const auto extent = static_cast<int32_t>(input.shape()[axis]);
      if (length.source == nullptr) {
        length.source = &input;
        length.asked = extent;
      } else if (length.asked != extent) {
        return absl::InvalidArgumentError(
            absl::StrCat("the dimension '", dimensions_[dimension].name, "' is ", length.asked,
                         " in ", length.source->label(), ", but ", extent, " in ", input.label()));
      }
    }
  }
  for (size_t i = 0; i < lengths_.size(); ++i) {
    Length& length = lengths_[i];
    if (!dimensions_[i].is_set_by_caller || (length.is_uploaded && length.value == length.asked)) {
      continue;
    }
    length.is_uploaded = false;
    KILN_RETURN_IF_ERROR(executable_.Write(dimensions_[i].length, &length.asked, Copying::kAtOnce));
    length.value = length.asked;
    length.is_uploaded = true;
  }
  return absl::OkStatus();
}

void Lengths::ForgetUploads() {
  for (Length& length : lengths_) length.is_uploaded = false;
}

absl::Status Lengths::Download(std::span<IoPort> outputs) {
  for (size_t i = 0; i < lengths_.size(); ++i) {
    const Dimension& dimension = dimensions_[i];
    if (dimension.is_set_by_caller) continue;
    int32_t found = 0;
    KILN_RETURN_IF_ERROR(executable_.Read(dimension.length, &found));
    if (found < 0 || found > int64_t{dimension.bound}) {
      return absl::DataLossError(absl::StrCat("the device gave the dimension '", dimension.name,
                                              "' a length of ", found, ", outside its bound of ",
                                              dimension.bound));
    }
    lengths_[i].value = found;
  }
  for (IoPort& output : outputs) {
    for (const auto [axis, dimension] : output.bounded_axes()) {
      output.SetExtent(axis, lengths_[dimension].value);
    }
  }
  return absl::OkStatus();
}

}  // namespace kiln
