#include "client/cache/signers.h"

#include <algorithm>

#include "plan_format/protocol/signing.h"

namespace kiln {

KeySet SignersOf(const v1::Signed& sealed, google::protobuf::MessageLite& statement) {
  KeySet signers;
  for (const v1::Signature& signature : sealed.signatures()) {
    if (OpenSigned(sealed, {&signature.key(), 1}, statement).ok()) signers.insert(signature.key());
  }
  return signers;
}

KeySet WithSuccessors(KeySet keys, const v1::Signed& sealed) {
  const auto is_known = [&](const std::string& key) { return keys.contains(key); };
  for (const v1::Signed& retirement : sealed.successions()) {
    v1::Succession succession;
    if (std::ranges::any_of(SignersOf(retirement, succession), is_known)) {
      keys.insert(succession.keys().begin(), succession.keys().end());
    }
  }
  return keys;
}

}  // namespace kiln
