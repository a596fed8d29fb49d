#include "plan_format/protocol/signing.h"

#include <openssl/evp.h>
#include <openssl/rand.h>

#include <algorithm>
#include <cstdlib>

#include "absl/strings/escaping.h"
#include "plan_format/support/digest.h"

namespace kiln {
namespace {

constexpr size_t kSignatureBytes = 64;

using Context = std::unique_ptr<EVP_MD_CTX, void (*)(EVP_MD_CTX*)>;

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
  if (!raw.ok()) return false;
  const std::unique_ptr<EVP_PKEY, void (*)(EVP_PKEY*)> key(
      EVP_PKEY_new_raw_public_key(EVP_PKEY_ED25519, nullptr, raw->bytes.data(), raw->bytes.size()),
      EVP_PKEY_free);
  const Context context(EVP_MD_CTX_new(), EVP_MD_CTX_free);
  return key && EVP_DigestVerifyInit(context.get(), nullptr, nullptr, nullptr, key.get()) == 1 &&
         EVP_DigestVerify(context.get(), BytesOf(signature.value()), signature.value().size(),
                          BytesOf(message), message.size()) == 1;
}

}  // namespace

std::string RandomHex(size_t bytes) {
  std::string raw(bytes, '\0');
  // Going on would hand out a secret of zeros.
  if (RAND_bytes(reinterpret_cast<uint8_t*>(raw.data()), static_cast<int>(bytes)) != 1)
    std::abort();
  return absl::BytesToHexString(raw);
}

absl::StatusOr<SigningKey> SigningKey::FromSecret(const std::string& secret) {
  const absl::StatusOr<Digest> raw = Digest::FromHex(secret);
  if (!raw.ok()) return absl::DataLossError("a signing key is damaged");
  SigningKey key;
  key.pair_.reset(
      EVP_PKEY_new_raw_private_key(EVP_PKEY_ED25519, nullptr, raw->bytes.data(), raw->bytes.size()),
      EVP_PKEY_free);
  Digest visible;
  size_t size = visible.bytes.size();
  if (!key.pair_ ||
      EVP_PKEY_get_raw_public_key(key.pair_.get(), visible.bytes.data(), &size) != 1) {
    return absl::InternalError("OpenSSL offers no Ed25519");
  }
  key.public_key_ = visible.Hex();
  return key;
}

// A failure leaves zeros, which no device accepts.
std::string SigningKey::Sign(const std::string& message) const {
  std::string signature(kSignatureBytes, '\0');
  size_t size = signature.size();
  const Context context(EVP_MD_CTX_new(), EVP_MD_CTX_free);
  if (EVP_DigestSignInit(context.get(), nullptr, nullptr, nullptr, pair_.get()) == 1) {
    EVP_DigestSign(context.get(), reinterpret_cast<uint8_t*>(signature.data()), &size,
                   BytesOf(message), message.size());
  }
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
