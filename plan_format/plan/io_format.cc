#include "plan_format/plan/io_format.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "plan_format/support/names.h"
#include "plan_format/support/status_macros.h"

namespace kiln {
namespace {

constexpr char kChannelsFirst[] = "channels-first";

std::string FormatNumbers(const char* key, const std::vector<float>& numbers) {
  const auto exactly = [](std::string* out, float x) { absl::StrAppendFormat(out, "%.9g", x); };
  return numbers.empty() ? "" : absl::StrCat(",", key, "=", absl::StrJoin(numbers, "/", exactly));
}

absl::Status ParseNumbers(absl::string_view text, std::vector<float>& numbers) {
  for (const absl::string_view number : absl::StrSplit(text, '/')) {
    if (!absl::SimpleAtof(number, &numbers.emplace_back())) {
      return absl::InvalidArgumentError(
          absl::StrCat("'", absl::CHexEscape(number), "' is not a number"));
    }
  }
  return absl::OkStatus();
}

// Returns which part of the format the word sets.
absl::StatusOr<std::string> ParseWord(const std::string& word, IoFormat& format) {
  for (const auto& [key, numbers] :
       {std::pair("scale", &format.scale), {"offset", &format.offset}}) {
    if (absl::string_view rest = word; absl::ConsumePrefix(&rest, absl::StrCat(key, "="))) {
      KILN_RETURN_IF_ERROR(ParseNumbers(rest, *numbers));
      return key;
    }
  }
  if (absl::string_view rest = word; absl::ConsumePrefix(&rest, "yuv=")) {
    const std::pair<absl::string_view, absl::string_view> sides =
        absl::StrSplit(rest, absl::MaxSplits('x', 1));
    if (absl::SimpleAtoi(sides.first, &format.frame.width) &&
        absl::SimpleAtoi(sides.second, &format.frame.height) && format.takes_frames()) {
      return "frame";
    }
  }
  if (const auto object = ParseName(word, kLastObjectType); object.ok()) {
    format.object = *object;
    return "object";
  }
  if (const auto type = ParseName(word, DataType::kBool); type.ok()) {
    format.type = *type;
    return "dtype";
  }
  if (const auto layout = ParseName(word, Layout::kHdwc4); layout.ok()) {
    format.layout = *layout;
    return "layout";
  }
  if (word == kChannelsFirst) {
    format.channels_first = true;
    return "order of channels";
  }
  return absl::InvalidArgumentError(absl::StrCat(
      "'", absl::CHexEscape(word),
      "' is no object (cpu, cl-buffer, cl-image, gl-buffer, gl-texture, vulkan-buffer, "
      "vulkan-texture, gl-external, dma-buf, hardware-buffer), dtype (float32, float16, uint8, "
      "...), layout (bhwc, dhwc4, hwdc4, hdwc4), "
      "channels-first, scale=X, offset=X or yuv=WIDTHxHEIGHT"));
}

}  // namespace

absl::Status Validate(const IoFormat& format) {
  if (format.object > kLastObjectType || format.layout > Layout::kHdwc4 ||
      format.type > DataType::kBool) {
    return absl::InvalidArgumentError("unknown object type, layout or dtype");
  }
  if (StorageTypeOf(format.object) == StorageType::kTexture && format.layout == Layout::kBhwc) {
    return absl::InvalidArgumentError(
        "a texture has four channels, so its layout is dhwc4, hwdc4 or hdwc4, and not bhwc");
  }
  const auto is_finite = [](float x) { return std::isfinite(x); };
  if (!std::ranges::all_of(format.scale, is_finite) ||
      !std::ranges::all_of(format.offset, is_finite)) {
    return absl::InvalidArgumentError("a scale or an offset is not finite");
  }
  if (IsExternalImage(format.object) && !format.takes_frames()) {
    return absl::InvalidArgumentError("a " + Name(format.object) +
                                      " holds a frame, so give the largest: yuv=WIDTHxHEIGHT");
  }
  if (!format.takes_frames()) return absl::OkStatus();
  if (format.layout != Layout::kBhwc ||
      format.type.value_or(DataType::kUint8) != DataType::kUint8) {
    return absl::InvalidArgumentError(
        "a frame is bytes in memory, a buffer or an external image, without a layout");
  }
  return FrameBytes(format.frame).status();
}

std::string ToString(const IoFormat& format) {
  return absl::StrCat(Name(format.object), format.type ? "," + Name(*format.type) : "", ",",
                      Name(format.layout), format.channels_first ? "," : "",
                      format.channels_first ? kChannelsFirst : "",
                      FormatNumbers("scale", format.scale), FormatNumbers("offset", format.offset),
                      format.takes_frames() ? ",yuv=" + ToString(format.frame) : "");
}

absl::StatusOr<IoFormat> ParseIoFormat(const std::string& text) {
  IoFormat format;
  std::set<std::string> given;
  for (const absl::string_view word : absl::StrSplit(text, ',')) {
    KILN_ASSIGN_OR_RETURN(
        const std::string part,
        ParseWord(absl::AsciiStrToLower(absl::StripAsciiWhitespace(word)), format));
    if (!given.insert(part).second) {
      return absl::InvalidArgumentError("the " + part + " is given twice");
    }
  }
  KILN_RETURN_IF_ERROR(Validate(format));
  return format;
}

}  // namespace kiln
