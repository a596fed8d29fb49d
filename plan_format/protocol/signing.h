#pragma once

#include <google/protobuf/message_lite.h>

#include <array>
#include <cstdint>
#include <span>
#include <string>

#include "absl/status/statusor.h"
#include "plan_format/service/service.pb.h"

namespace kiln {

// Hexadecimal digits from the system's generator for secrets.
std::string RandomHex(size_t bytes);

// An Ed25519 key pair. Thread-safe.
class SigningKey {
 public:
  // Any 64 hexadecimal digits.
  static absl::StatusOr<SigningKey> FromSecret(const std::string& secret);

  // In hexadecimal.
  const std::string& public_key() const { return public_key_; }
  std::string Sign(const std::string& message) const;

 private:
  std::array<uint8_t, 64> pair_{};
  std::string public_key_;
};

v1::Signed Sign(const google::protobuf::MessageLite& statement, std::span<const SigningKey> keys);

// Reads the statement if one of `pinned_keys` has signed it as one of this type. With none pinned
// any key will do, which shows only that it is undamaged.
absl::Status OpenSigned(const v1::Signed& sealed, std::span<const std::string> pinned_keys,
                        google::protobuf::MessageLite& statement);

}  // namespace kiln
