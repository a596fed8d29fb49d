#include "plan_format/support/sha256.h"

#if defined(__x86_64__)
#include <cpuid.h>
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#include <sys/auxv.h>
#endif

#include <bit>
#include <cstring>

namespace kiln {
namespace {

// The fractions of the square roots of the first primes, and of their cube roots.
constexpr Sha256::State kFirstState = {0x6a09e667, 0xbb67ae85, 0x3c6ef372, 0xa54ff53a,
                                       0x510e527f, 0x9b05688c, 0x1f83d9ab, 0x5be0cd19};
constexpr std::array<uint32_t, 64> kRoundConstants = {
    0x428a2f98, 0x71374491, 0xb5c0fbcf, 0xe9b5dba5, 0x3956c25b, 0x59f111f1, 0x923f82a4, 0xab1c5ed5,
    0xd807aa98, 0x12835b01, 0x243185be, 0x550c7dc3, 0x72be5d74, 0x80deb1fe, 0x9bdc06a7, 0xc19bf174,
    0xe49b69c1, 0xefbe4786, 0x0fc19dc6, 0x240ca1cc, 0x2de92c6f, 0x4a7484aa, 0x5cb0a9dc, 0x76f988da,
    0x983e5152, 0xa831c66d, 0xb00327c8, 0xbf597fc7, 0xc6e00bf3, 0xd5a79147, 0x06ca6351, 0x14292967,
    0x27b70a85, 0x2e1b2138, 0x4d2c6dfc, 0x53380d13, 0x650a7354, 0x766a0abb, 0x81c2c92e, 0x92722c85,
    0xa2bfe8a1, 0xa81a664b, 0xc24b8b70, 0xc76c51a3, 0xd192e819, 0xd6990624, 0xf40e3585, 0x106aa070,
    0x19a4c116, 0x1e376c08, 0x2748774c, 0x34b0bcb5, 0x391c0cb3, 0x4ed8aa4a, 0x5b9cca4f, 0x682e6ff3,
    0x748f82ee, 0x78a5636f, 0x84c87814, 0x8cc70208, 0x90befffa, 0xa4506ceb, 0xbef9a3f7, 0xc67178f2};

void CompressPlainly(Sha256::State& state, const char* blocks, size_t count) {
  using std::rotr;
  for (; count > 0; --count, blocks += Sha256::kBlockBytes) {
    std::array<uint32_t, 64> w;
    std::memcpy(w.data(), blocks, Sha256::kBlockBytes);
    for (size_t t = 0; t < 16; ++t) w[t] = __builtin_bswap32(w[t]);
    for (size_t t = 16; t < w.size(); ++t) {
      const uint32_t early = w[t - 15], late = w[t - 2];
      w[t] = w[t - 16] + (rotr(early, 7) ^ rotr(early, 18) ^ (early >> 3)) + w[t - 7] +
             (rotr(late, 17) ^ rotr(late, 19) ^ (late >> 10));
    }
    Sha256::State next = state;
    for (size_t t = 0; t < w.size(); ++t) {
      const auto [a, b, c, d, e, f, g, h] = next;
      const uint32_t sum = h + (rotr(e, 6) ^ rotr(e, 11) ^ rotr(e, 25)) + ((e & f) ^ (~e & g)) +
                           kRoundConstants[t] + w[t];
      const uint32_t mix = (rotr(a, 2) ^ rotr(a, 13) ^ rotr(a, 22)) + ((a & b) ^ (a & c) ^ (b & c));
      next = {sum + mix, a, b, c, d + sum, e, f, g};
    }
    for (size_t i = 0; i < state.size(); ++i) state[i] += next[i];
  }
}

// Both of these take four rounds at a step. `w0` has the step's words, and the others those to
// come.
#if defined(__x86_64__)

bool HasShaInstructions() {
  unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
  return __get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx) != 0 && (ebx & bit_SHA) != 0;
}

// NOLINTBEGIN(portability-simd-intrinsics)
[[gnu::target("sha,sse4.1")]] void CompressQuickly(Sha256::State& state, const char* blocks,
                                                   size_t count) {
  const __m128i big_endian = _mm_set_epi8(12, 13, 14, 15, 8, 9, 10, 11, 4, 5, 6, 7, 0, 1, 2, 3);
  const auto* constants = reinterpret_cast<const __m128i*>(kRoundConstants.data());
  auto [a, b, c, d, e, f, g, h] = std::bit_cast<std::array<int, 8>>(state);
  __m128i abef = _mm_set_epi32(a, b, e, f), cdgh = _mm_set_epi32(c, d, g, h);
  for (const auto* next = reinterpret_cast<const __m128i*>(blocks); count > 0; --count) {
    const __m128i abef_before = abef, cdgh_before = cdgh;
    __m128i w0 = _mm_shuffle_epi8(_mm_loadu_si128(next++), big_endian);
    __m128i w1 = _mm_shuffle_epi8(_mm_loadu_si128(next++), big_endian);
    __m128i w2 = _mm_shuffle_epi8(_mm_loadu_si128(next++), big_endian);
    __m128i w3 = _mm_shuffle_epi8(_mm_loadu_si128(next++), big_endian);
#pragma GCC unroll 16
    for (int step = 0; step < 16; ++step) {
      const __m128i terms = _mm_add_epi32(w0, _mm_loadu_si128(constants + step));
      cdgh = _mm_sha256rnds2_epu32(cdgh, abef, terms);
      abef = _mm_sha256rnds2_epu32(abef, cdgh, _mm_unpackhi_epi64(terms, terms));
      const __m128i w4 = _mm_sha256msg2_epu32(
          _mm_add_epi32(_mm_sha256msg1_epu32(w0, w1), _mm_alignr_epi8(w3, w2, 4)), w3);
      w0 = w1, w1 = w2, w2 = w3, w3 = w4;
    }
    abef = _mm_add_epi32(abef, abef_before);
    cdgh = _mm_add_epi32(cdgh, cdgh_before);
  }
  const auto [f2, e2, b2, a2] = std::bit_cast<std::array<uint32_t, 4>>(abef);
  const auto [h2, g2, d2, c2] = std::bit_cast<std::array<uint32_t, 4>>(cdgh);
  state = {a2, b2, c2, d2, e2, f2, g2, h2};
}
// NOLINTEND(portability-simd-intrinsics)

#elif defined(__aarch64__)

bool HasShaInstructions() { return (getauxval(AT_HWCAP) & HWCAP_SHA2) != 0; }

[[gnu::target("+crypto")]] void CompressQuickly(Sha256::State& state, const char* blocks,
                                                size_t count) {
  uint32x4_t abcd = vld1q_u32(state.data()), efgh = vld1q_u32(&state[4]);
  for (const auto* next = reinterpret_cast<const uint8_t*>(blocks); count > 0;
       --count, next += Sha256::kBlockBytes) {
    const uint32x4_t abcd_before = abcd, efgh_before = efgh;
    uint32x4_t w0 = vreinterpretq_u32_u8(vrev32q_u8(vld1q_u8(next)));
    uint32x4_t w1 = vreinterpretq_u32_u8(vrev32q_u8(vld1q_u8(next + 16)));
    uint32x4_t w2 = vreinterpretq_u32_u8(vrev32q_u8(vld1q_u8(next + 32)));
    uint32x4_t w3 = vreinterpretq_u32_u8(vrev32q_u8(vld1q_u8(next + 48)));
#pragma GCC unroll 16
    for (size_t step = 0; step < 16; ++step) {
      const uint32x4_t terms = vaddq_u32(w0, vld1q_u32(&kRoundConstants[4 * step]));
      const uint32x4_t earlier = abcd;
      abcd = vsha256hq_u32(abcd, efgh, terms);
      efgh = vsha256h2q_u32(efgh, earlier, terms);
      const uint32x4_t w4 = vsha256su1q_u32(vsha256su0q_u32(w0, w1), w2, w3);
      w0 = w1, w1 = w2, w2 = w3, w3 = w4;
    }
    abcd = vaddq_u32(abcd, abcd_before);
    efgh = vaddq_u32(efgh, efgh_before);
  }
  vst1q_u32(state.data(), abcd);
  vst1q_u32(&state[4], efgh);
}

#else

bool HasShaInstructions() { return false; }
constexpr auto CompressQuickly = CompressPlainly;

#endif

}  // namespace

Sha256::Sha256(Instructions instructions) : state_(kFirstState) {
  static const bool has_instructions = HasShaInstructions();
  compress_ =
      has_instructions && instructions == Instructions::kBest ? CompressQuickly : CompressPlainly;
}

void Sha256::Add(std::string_view bytes) {
  const size_t held = size_ % kBlockBytes;
  size_ += bytes.size();
  if (held > 0) {
    const size_t taken = bytes.copy(&rest_[held], kBlockBytes - held);
    if (held + taken < kBlockBytes) return;
    compress_(state_, rest_.data(), 1);
    bytes.remove_prefix(taken);
  }
  compress_(state_, bytes.data(), bytes.size() / kBlockBytes);
  bytes.copy(rest_.data(), kBlockBytes, bytes.size() / kBlockBytes * kBlockBytes);
}

std::array<uint8_t, 32> Sha256::Finish() && {
  static_assert(std::endian::native == std::endian::little);
  const auto bits = std::bit_cast<std::array<char, 8>>(__builtin_bswap64(size_ * 8));
  constexpr std::array<char, kBlockBytes> kPadding = {'\x80'};
  Add({kPadding.data(), kBlockBytes - (size_ + bits.size()) % kBlockBytes});
  Add({bits.data(), bits.size()});
  for (uint32_t& word : state_) word = __builtin_bswap32(word);
  return std::bit_cast<std::array<uint8_t, 32>>(state_);
}

}  // namespace kiln
