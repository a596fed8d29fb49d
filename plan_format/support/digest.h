#pragma once

#include <array>
#include <compare>
#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "plan_format/support/byte_sink.h"

namespace kiln {

// A SHA-256.
struct Digest {
  std::array<uint8_t, 32> bytes{};

  static Digest Of(std::string_view data);
  static absl::StatusOr<Digest> OfSource(const ByteSource& source);
  // Hashes each field with its length, so that different lists never run together.
  static Digest OfFields(std::initializer_list<std::string_view> fields);
  // Takes exactly 64 hexadecimal digits.
  static absl::StatusOr<Digest> FromHex(std::string_view hex);

  std::string Hex() const;
  auto operator<=>(const Digest&) const = default;
};

}  // namespace kiln
