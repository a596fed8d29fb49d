#pragma once

#include <filesystem>

#include "absl/status/status.h"
#include "plan_format/support/byte_sink.h"

namespace kiln {

// Writes a file that a user has named. A link, a pipe or a device stays what it is and passes the
// contents on; a plain file is replaced as by WriteFileAtomically, and keeps its permissions. If
// the path is standard output, that then holds only the file: what the program prints afterwards
// goes to standard error.
absl::Status WriteOutputFile(const std::filesystem::path& path, const ByteSource& contents);

}  // namespace kiln
