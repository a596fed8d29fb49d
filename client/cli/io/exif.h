#pragma once

#include <string_view>

namespace kiln {

// How stored pixels become the upright picture: first the flips, then the swap of rows and columns.
struct Orientation {
  bool flip_columns = false;
  bool flip_rows = false;
  bool transpose = false;

  bool operator==(const Orientation&) const = default;
};

// What a JPEG or PNG file's Exif data says. As in picture viewers, a file whose data is absent or
// unreadable is upright.
Orientation ReadOrientation(std::string_view picture);

}  // namespace kiln
