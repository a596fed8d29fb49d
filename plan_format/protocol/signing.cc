#include "plan_format/protocol/signing.h"

#include <sodium.h>

#include <algorithm>
#include <cstdlib>

#include "absl/strings/escaping.h"
#include "plan_format/support/digest.h"

namespace kiln {
namespace {

// Going on without it could hand out a secret of zeros.
void StartSodium() {
  static const bool has_started = sodium_init() >= 0;
  if (!has_started) std::abort();
}

const uint8_t* BytesOf(const std::string& text) {
  return reinterpret_cast<const uint8_t*>(text.data());
}

// With the type, so that a statement cannot pass for one of another kind.
std::string Covered(const google::protobuf::MessageLite& type, const std::string& statement) {
  return type.GetTypeName() + '\0' + statement;
}

// Keys have the size and the spelling of digests.
bool IsValid(const v1::Signature& signature, const std::string& message) {
  const absl::StatusOr<Digest> raw = Digest::FromHex(signature.key());
  StartSodium();
  return raw.ok() && signature.value().size() == crypto_sign_BYTES &&
         crypto_sign_verify_detached(BytesOf(signature.value()), BytesOf(message), message.size(),
                                     raw->bytes.data()) == 0;
}

}  // namespace

std::string RandomHex(size_t bytes) {
  StartSodium();
  std::string raw(bytes, '\0');
  randombytes_buf(raw.data(), bytes);
  return absl::BytesToHexString(raw);
}

absl::StatusOr<SigningKey> SigningKey::FromSecret(const std::string& secret) {
  const absl::StatusOr<Digest> raw = Digest::FromHex(secret);
  if (!raw.ok()) return absl::DataLossError("a signing key is damaged");
  StartSodium();
  SigningKey key;
  static_assert(sizeof(key.pair_) == crypto_sign_SECRETKEYBYTES);
  Digest visible;
  crypto_sign_seed_keypair(visible.bytes.data(), key.pair_.data(), raw->bytes.data());
  key.public_key_ = visible.Hex();
  return key;
}

std::string SigningKey::Sign(const std::string& message) const {
  std::string signature(crypto_sign_BYTES, '\0');
  crypto_sign_detached(reinterpret_cast<uint8_t*>(signature.data()), nullptr, BytesOf(message),
                       message.size(), pair_.data());
  return signature;
}

v1::Signed Sign(const google::protobuf::MessageLite& statement, std::span<const SigningKey> keys) {
  v1::Signed sealed;
  sealed.set_statement(statement.SerializeAsString());
  for (const SigningKey& key : keys) {
    v1::Signature& signature = *sealed.add_signatures();
    signature.set_key(key.public_key());
    signature.set_value(key.Sign(Covered(statement, sealed.statement())));
  }
  return sealed;
}

absl::Status OpenSigned(const v1::Signed& sealed, std::span<const std::string> pinned_keys,
                        google::protobuf::MessageLite& statement) {
  const std::string message = Covered(statement, sealed.statement());
  const auto counts = [&](const v1::Signature& signature) {
    return (pinned_keys.empty() || std::ranges::count(pinned_keys, signature.key()) > 0) &&
           IsValid(signature, message);
  };
  if (std::ranges::any_of(sealed.signatures(), counts) &&
      statement.ParseFromString(sealed.statement())) {
    return absl::OkStatus();
  }
  return absl::DataLossError(pinned_keys.empty() ? "its signature is not valid"
                                                 : "it is not signed by a pinned key");
}

}  // namespace kiln
