#include "plan_format/support/digest.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "plan_format/support/sha256.h"
#include "plan_format/support/status_macros.h"

namespace kiln {

Digest Digest::Of(std::string_view data) { return *OfSource(SourceOf(data)); }

absl::StatusOr<Digest> Digest::OfSource(const ByteSource& source) {
  Sha256 hash;
  KILN_RETURN_IF_ERROR(source([&](std::string_view piece) {
    hash.Add(piece);
    return absl::OkStatus();
  }));
  // NOLINTNEXTLINE(performance-move-const-arg): Finish uses the object up.
  return Digest{std::move(hash).Finish()};
}

Digest Digest::OfFields(std::initializer_list<std::string_view> fields) {
  Sha256 hash;
  for (const std::string_view field : fields) {
    const absl::AlphaNum size(field.size());
    hash.Add({size.data(), size.size()});
    hash.Add(":");
    hash.Add(field);
  }
  // NOLINTNEXTLINE(performance-move-const-arg): Finish uses the object up.
  return Digest{std::move(hash).Finish()};
}

absl::StatusOr<Digest> Digest::FromHex(std::string_view hex) {
  Digest digest;
  if (hex.size() != 2 * digest.bytes.size() || !std::ranges::all_of(hex, absl::ascii_isxdigit)) {
    return absl::InvalidArgumentError("a SHA-256 digest is 64 hexadecimal digits");
  }
  std::ranges::copy(absl::HexStringToBytes({hex.data(), hex.size()}), digest.bytes.begin());
  return digest;
}

std::string Digest::Hex() const {
  return absl::BytesToHexString({reinterpret_cast<const char*>(bytes.data()), bytes.size()});
}

}  // namespace kiln
