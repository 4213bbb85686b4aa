// Takes the place of codec/kernels.cpp, with the AVX-512 kernels compiled for any x86 CPU by way of SIMDe.
#include <immintrin.h>
#include <simde/x86/avx512/blend.h>
#include <simde/x86/avx512/cmpeq.h>
#include <simde/x86/avx512/loadu.h>
#include <simde/x86/avx512/packus.h>
#include <simde/x86/avx512/set1.h>
#include <simde/x86/avx512/srli.h>
#include <simde/x86/avx512/storeu.h>
#include <simde/x86/avx512/unpackhi.h>
#include <simde/x86/avx512/unpacklo.h>

#include <cstdint>

namespace {

// Debian 12's SIMDe lacks these two.
using ByteVector [[gnu::vector_size(64)]] = uint8_t;

simde__m512i compressBytes(simde__m512i others, uint64_t bits, simde__m512i bytes) {
  auto result = ByteVector(others);
  for (int wide = 0, narrow = 0; wide < 64; ++wide) {
    if (bits >> wide & 1) result[narrow++] = ByteVector(bytes)[wide];
  }
  return simde__m512i(result);
}

simde__m512i expandBytes(uint64_t bits, simde__m512i bytes) {
  ByteVector result{};
  for (int wide = 0, narrow = 0; wide < 64; ++wide) {
    if (bits >> wide & 1) result[wide] = ByteVector(bytes)[narrow++];
  }
  return simde__m512i(result);
}

}  // namespace

// NOLINTBEGIN(bugprone-reserved-identifier)
#define KERNEL
#define __m512i simde__m512i
#undef _mm512_cmpeq_epi8_mask
#define _mm512_cmpeq_epi8_mask simde_mm512_cmpeq_epi8_mask
#define _mm512_loadu_si512 simde_mm512_loadu_si512
#undef _mm512_mask_blend_epi8
#define _mm512_mask_blend_epi8 simde_mm512_mask_blend_epi8
#define _mm512_mask_compress_epi8 compressBytes
#define _mm512_maskz_expand_epi8 expandBytes
#define _mm512_packus_epi16 simde_mm512_packus_epi16
#define _mm512_set1_epi16 simde_mm512_set1_epi16
#undef _mm512_srli_epi16
#define _mm512_srli_epi16 simde_mm512_srli_epi16
#define _mm512_storeu_si512 simde_mm512_storeu_si512
#define _mm512_unpackhi_epi8 simde_mm512_unpackhi_epi8
#define _mm512_unpacklo_epi8 simde_mm512_unpacklo_epi8
// NOLINTEND(bugprone-reserved-identifier)

#include "codec/avx512.cpp"

std::vector<const nccl_ucx::codec::Kernels*> nccl_ucx::codec::supportedKernels() {
  return {&kAvx512};
}
