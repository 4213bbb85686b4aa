#if defined(__x86_64__)
#include <immintrin.h>

#include "codec/kernels.h"
#include "codec/shuffles.h"

namespace nccl_ucx::codec {
namespace avx2 {

#define KERNEL [[gnu::target("avx2")]]

using Vector [[gnu::vector_size(32)]] = uint8_t;
using Bits = uint32_t;

KERNEL inline void zip(Vector& a, Vector& b) {
  const auto x = __m256i(a), y = __m256i(b);
  a = Vector(_mm256_unpacklo_epi8(x, y));
  b = Vector(_mm256_unpackhi_epi8(x, y));
}

// With a blend, since shuffles are the scarcest operation here.
KERNEL inline void unzip(Vector& a, Vector& b) {
  constexpr int64_t kEven = 0x0e0c0a0806040200, kOdd = 0x0f0d0b0907050301;
  const __m256i x = _mm256_shuffle_epi8(__m256i(a), _mm256_setr_epi64x(kEven, kOdd, kEven, kOdd));
  const __m256i y = _mm256_shuffle_epi8(__m256i(b), _mm256_setr_epi64x(kOdd, kEven, kOdd, kEven));
  a = Vector(_mm256_blend_epi32(x, y, 0xcc));
  b = Vector(_mm256_alignr_epi8(y, x, 8));
}

KERNEL inline uint64_t equal(const std::byte* block, Vector value) {
  const auto* halves = reinterpret_cast<const __m256i_u*>(block);
  const uint32_t low = _mm256_movemask_epi8(_mm256_cmpeq_epi8(halves[0], __m256i(value)));
  const uint32_t high = _mm256_movemask_epi8(_mm256_cmpeq_epi8(halves[1], __m256i(value)));
  return uint64_t{high} << 32 | low;
}

KERNEL inline Vector choose(Bits bits, Vector no, Vector yes) {
  constexpr int64_t kOnes = 0x0101010101010101;
  const __m256i byteOfBit = _mm256_setr_epi64x(0, kOnes, 2 * kOnes, 3 * kOnes);
  const auto bit = Vector(_mm256_set1_epi64x(static_cast<int64_t>(0x8040201008040201)));
  const auto spread = Vector(_mm256_shuffle_epi8(_mm256_set1_epi32(static_cast<int>(bits)), byteOfBit));
  return no ^ ((no ^ yes) & Vector((spread & bit) == bit));
}

KERNEL inline __m128i shuffleEight(const std::byte* from, const Shuffles& shuffles, uint8_t bits) {
  return _mm_shuffle_epi8(_mm_loadu_si64(from), *reinterpret_cast<const __m128i_u*>(&shuffles[bits]));
}

KERNEL inline void compress(const std::byte* block, uint64_t bits, std::byte* to) {
  for (size_t at = 0; at < kBlock; at += 8, bits >>= 8) {
    _mm_storeu_si64(to, shuffleEight(block + at, kCompress, bits));
    to += __builtin_popcountll(bits & 0xff);
  }
}

KERNEL inline Vector expand(const std::byte* from, Bits bits) {
  __m128i parts[4];
  for (__m128i& part : parts) {
    part = shuffleEight(from, kExpand, bits);
    from += __builtin_popcountll(bits & 0xff);
    bits >>= 8;
  }
  return Vector(
      _mm256_setr_m128i(_mm_unpacklo_epi64(parts[0], parts[1]), _mm_unpacklo_epi64(parts[2], parts[3])));
}

#include "codec/loops.h"

}  // namespace avx2

constexpr Kernels kAvx2 = avx2::kernelsNamed("AVX2");

}  // namespace nccl_ucx::codec
#endif
