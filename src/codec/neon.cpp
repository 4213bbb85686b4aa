#if defined(__aarch64__)
#include <arm_neon.h>

#include "codec/kernels.h"
#include "codec/shuffles.h"

namespace nccl_ucx::codec {
namespace neon {

#define KERNEL

using Vector = uint8x16_t;
using Bits = uint16_t;

constexpr Vector kBit = {1, 2, 4, 8, 16, 32, 64, 128, 1, 2, 4, 8, 16, 32, 64, 128};

inline void zip(Vector& a, Vector& b) {
  const uint8x16x2_t pair = vzipq_u8(a, b);
  a = pair.val[0];
  b = pair.val[1];
}

inline void unzip(Vector& a, Vector& b) {
  const uint8x16x2_t pair = vuzpq_u8(a, b);
  a = pair.val[0];
  b = pair.val[1];
}

inline uint64_t equal(const std::byte* block, Vector value) {
  const auto bits = [&](size_t at) {
    return vceqq_u8(vld1q_u8(reinterpret_cast<const uint8_t*>(block + at)), value) & kBit;
  };
  const Vector sums = vpaddq_u8(vpaddq_u8(bits(0), bits(16)), vpaddq_u8(bits(32), bits(48)));
  return vgetq_lane_u64(vreinterpretq_u64_u8(vpaddq_u8(sums, sums)), 0);
}

inline Vector choose(Bits bits, Vector no, Vector yes) {
  return vbslq_u8(vtstq_u8(vcombine_u8(vdup_n_u8(bits), vdup_n_u8(bits >> 8)), kBit), yes, no);
}

inline uint8x8_t shuffleEight(const std::byte* from, const Shuffles& shuffles, uint8_t bits) {
  return vtbl1_u8(vld1_u8(reinterpret_cast<const uint8_t*>(from)), vld1_u8(shuffles[bits].data()));
}

inline void compress(const std::byte* block, uint64_t bits, std::byte* to) {
  const uint64_t counts = vget_lane_u64(vreinterpret_u64_u8(vcnt_u8(vcreate_u8(bits))), 0);
  for (size_t at = 0; at < kBlock; at += 8) {
    vst1_u8(reinterpret_cast<uint8_t*>(to), shuffleEight(block + at, kCompress, bits >> at));
    to += counts >> at & 0xff;
  }
}

inline Vector expand(const std::byte* from, Bits bits) {
  return vcombine_u8(shuffleEight(from, kExpand, bits),
                     shuffleEight(from + __builtin_popcount(bits & 0xff), kExpand, bits >> 8));
}

#include "codec/loops.h"

}  // namespace neon

constexpr Kernels kNeon = neon::kernelsNamed("NEON");

}  // namespace nccl_ucx::codec
#endif
