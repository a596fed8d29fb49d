#pragma once

#include <filesystem>
#include <string>

#include "absl/status/statusor.h"

namespace kiln {

// A token without the white space and the byte order mark that a shell or an editor adds. It must
// be printable ASCII, as a header's value is.
absl::StatusOr<std::string> CleanToken(const std::string& text);
absl::StatusOr<std::string> ReadTokenFile(const std::filesystem::path& path);

// Refuses a file without a PEM block, such as one in DER. An empty path gives nothing.
absl::StatusOr<std::string> ReadPemFile(const std::filesystem::path& path);
// The same, but only the first certificate, so that a private key beside it stays behind.
absl::StatusOr<std::string> ReadFirstCertificate(const std::filesystem::path& path);

}  // namespace kiln
