#include "client/cli/io/exif.h"

#include <array>
#include <cstdint>

namespace kiln {
namespace {

constexpr uint32_t kExifMarker = 0xffe1;
constexpr uint32_t kStartOfScanMarker = 0xffda;
constexpr std::string_view kExifPrefix("Exif\0\0", 6);
constexpr std::string_view kPngSignature = "\x89PNG\r\n\x1a\n";
constexpr uint32_t kOrientationTag = 0x0112;
constexpr size_t kEntryBytes = 12;

// For the tag's values 1 to 8.
constexpr std::array<Orientation, 8> kOrientations = {{
    {},
    {.flip_columns = true},
    {.flip_columns = true, .flip_rows = true},
    {.flip_rows = true},
    {.transpose = true},
    {.flip_rows = true, .transpose = true},
    {.flip_columns = true, .flip_rows = true, .transpose = true},
    {.flip_columns = true, .transpose = true},
}};

// Zero past the end of `bytes`.
uint32_t ReadNumber(std::string_view bytes, size_t offset, size_t size, bool big_endian = true) {
  if (offset + size > bytes.size()) return 0;
  uint32_t number = 0;
  for (size_t i = 0; i < size; ++i) {
    number = number << 8 | static_cast<uint8_t>(bytes[offset + (big_endian ? i : size - 1 - i)]);
  }
  return number;
}

// The TIFF structure inside the Exif segment, or nothing.
std::string_view FindTiffInJpeg(std::string_view jpeg) {
  for (size_t at = 2; at + 4 <= jpeg.size();) {
    const uint32_t marker = ReadNumber(jpeg, at, 2);
    const uint32_t length = ReadNumber(jpeg, at + 2, 2);
    if (marker == kStartOfScanMarker || length < 2) break;
    const std::string_view segment = jpeg.substr(at + 4, length - 2);
    if (marker == kExifMarker && segment.starts_with(kExifPrefix)) {
      return segment.substr(kExifPrefix.size());
    }
    at += 2 + length;
  }
  return {};
}

// The same of the eXIf chunk. A chunk is its data's length, its type, its data and a checksum.
std::string_view FindTiffInPng(std::string_view png) {
  for (size_t at = kPngSignature.size(); at + 8 <= png.size();) {
    const size_t length = ReadNumber(png, at, 4);
    if (png.substr(at + 4, 4) == "eXIf") return png.substr(at + 8, length);
    at += 12 + length;
  }
  return {};
}

}  // namespace

Orientation ReadOrientation(std::string_view picture) {
  const std::string_view tiff =
      picture.starts_with(kPngSignature) ? FindTiffInPng(picture) : FindTiffInJpeg(picture);
  const auto read = [&](size_t offset, size_t size) {
    return ReadNumber(tiff, offset, size, /*big_endian=*/tiff.starts_with("MM"));
  };
  const size_t directory = read(4, 4);
  for (uint32_t i = 0; i < read(directory, 2); ++i) {
    const size_t entry = directory + 2 + i * kEntryBytes;
    const uint32_t value = read(entry + 8, 2);
    if (read(entry, 2) == kOrientationTag && value >= 1 && value <= kOrientations.size()) {
      return kOrientations[value - 1];
    }
  }
  return {};
}

}  // namespace kiln
