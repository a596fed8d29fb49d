#pragma once

#include <optional>
#include <string_view>

namespace kiln::tflite {

// The bytes of a member of the zip archive with which `file` ends. Unset if there is no such
// member, if it is compressed, or if the archive is damaged.
std::optional<std::string_view> FindZipMember(std::string_view file, std::string_view name);

}  // namespace kiln::tflite
