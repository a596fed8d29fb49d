#include "plan_format/support/sha256.h"

#include <gtest/gtest.h>
#include <sodium.h>

#include <random>
#include <string>

namespace kiln {
namespace {

TEST(Sha256Test, AgreesWithLibsodiumAtEveryLengthHoweverItIsCut) {
  std::mt19937 random(1);
  for (std::string bytes; bytes.size() < 600; bytes += static_cast<char>(random())) {
    std::array<uint8_t, 32> expected{};
    crypto_hash_sha256(expected.data(), reinterpret_cast<const uint8_t*>(bytes.data()),
                       bytes.size());
    for (const auto instructions : {Sha256::Instructions::kBest, Sha256::Instructions::kPlain}) {
      Sha256 hash(instructions);
      for (std::string_view left = bytes; !left.empty();) {
        const std::string_view piece = left.substr(0, random() % 200);
        hash.Add(piece);
        left.remove_prefix(piece.size());
      }
      // NOLINTNEXTLINE(performance-move-const-arg): Finish uses the object up.
      ASSERT_EQ(std::move(hash).Finish(), expected) << bytes.size();
    }
  }
}

}  // namespace
}  // namespace kiln
