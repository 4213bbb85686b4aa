// For any CPU, and the plainest statement of what each primitive does.
#include "codec/kernels.h"

namespace nccl_ucx::codec {
namespace portable {

#define KERNEL

using Vector [[gnu::vector_size(16)]] = uint8_t;
using Bits = uint16_t;

inline void zip(Vector& a, Vector& b) {
  const Vector x = a, y = b;
  for (int i = 0; i < 16; ++i) {
    a[i] = (i % 2 ? y : x)[i / 2];
    b[i] = (i % 2 ? y : x)[i / 2 + 8];
  }
}

inline void unzip(Vector& a, Vector& b) {
  const Vector x = a, y = b;
  for (int i = 0; i < 16; ++i) {
    a[i] = (i < 8 ? x : y)[i % 8 * 2];
    b[i] = (i < 8 ? x : y)[i % 8 * 2 + 1];
  }
}

inline uint64_t equal(const std::byte* block, Vector value) {
  uint64_t bits = 0;
  for (size_t i = 0; i < kBlock; ++i) bits |= uint64_t{block[i] == std::byte{value[0]}} << i;
  return bits;
}

inline Vector choose(Bits bits, Vector no, Vector yes) {
  for (int i = 0; i < 16; ++i) no[i] ^= (no[i] ^ yes[i]) * (bits >> i & 1);
  return no;
}

inline void compress(const std::byte* block, uint64_t bits, std::byte* to) {
  for (; bits != 0; bits &= bits - 1) *to++ = block[std::countr_zero(bits)];
}

inline Vector expand(const std::byte* from, Bits bits) {
  Vector vector{};
  for (; bits != 0; bits &= bits - 1) vector[std::countr_zero(bits)] = static_cast<uint8_t>(*from++);
  return vector;
}

#include "codec/loops.h"

}  // namespace portable

constexpr Kernels kPortable = portable::kernelsNamed("portable");

}  // namespace nccl_ucx::codec
