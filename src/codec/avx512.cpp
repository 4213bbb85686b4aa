// Ice Lake, Zen 4 and later. Earlier CPUs with AVX-512 cannot compress bytes, and use AVX2.
#if defined(__x86_64__)
#include <immintrin.h>

#include "codec/kernels.h"

namespace nccl_ucx::codec {
namespace avx512 {

#ifndef KERNEL
#define KERNEL [[gnu::target("avx512bw,avx512vbmi2")]]
#endif

using Vector [[gnu::vector_size(64)]] = uint8_t;
using Bits = uint64_t;

KERNEL inline void zip(Vector& a, Vector& b) {
  const auto x = __m512i(a), y = __m512i(b);
  a = Vector(_mm512_unpacklo_epi8(x, y));
  b = Vector(_mm512_unpackhi_epi8(x, y));
}

KERNEL inline void unzip(Vector& a, Vector& b) {
  const auto x = __m512i(a), y = __m512i(b), low = _mm512_set1_epi16(0xff);
  a = Vector(_mm512_packus_epi16(x & low, y & low));
  b = Vector(_mm512_packus_epi16(_mm512_srli_epi16(x, 8), _mm512_srli_epi16(y, 8)));
}

KERNEL inline uint64_t equal(const std::byte* block, Vector value) {
  return _mm512_cmpeq_epi8_mask(_mm512_loadu_si512(block), __m512i(value));
}

KERNEL inline Vector choose(Bits bits, Vector no, Vector yes) {
  return Vector(_mm512_mask_blend_epi8(bits, __m512i(no), __m512i(yes)));
}

// By way of a register, since Zen 4 is very slow to compress straight into memory.
KERNEL inline void compress(const std::byte* block, uint64_t bits, std::byte* to) {
  const __m512i bytes = _mm512_loadu_si512(block);
  _mm512_storeu_si512(to, _mm512_mask_compress_epi8(bytes, bits, bytes));
}

KERNEL inline Vector expand(const std::byte* from, Bits bits) {
  return Vector(_mm512_maskz_expand_epi8(bits, _mm512_loadu_si512(from)));
}

#include "codec/loops.h"

}  // namespace avx512

constexpr Kernels kAvx512 = avx512::kernelsNamed("AVX-512");

}  // namespace nccl_ucx::codec
#endif
