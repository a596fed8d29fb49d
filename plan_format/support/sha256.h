#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace kiln {

// FIPS 180-4. Every load hashes a model's weights, so this uses the processor's own instructions.
// The libraries that do so are larger than all that an app takes of Kiln.
class Sha256 {
 public:
  enum class Instructions : uint8_t { kBest, kPlain };
  using State = std::array<uint32_t, 8>;
  static constexpr size_t kBlockBytes = 64;

  explicit Sha256(Instructions instructions = Instructions::kBest);

  void Add(std::string_view bytes);
  std::array<uint8_t, 32> Finish() &&;

 private:
  void (*compress_)(State& state, const char* blocks, size_t count);
  State state_;
  // The bytes after the last whole block.
  std::array<char, kBlockBytes> rest_{};
  uint64_t size_ = 0;
};

}  // namespace kiln
