// For any CPU, with the compiler's own vectors.
#include "codec/kernels.h"

namespace nccl_ucx::codec {
namespace portable {

#define KERNEL

using Vector [[gnu::vector_size(16)]] = uint8_t;
using Bits = uint16_t;
using Zipped [[gnu::vector_size(32)]] = uint16_t;
using Words [[gnu::vector_size(16)]] = uint64_t;

constexpr uint64_t kOnes = 0x0101010101010101, kBitOfByte = 0x8040201008040201;

inline void zip(Vector& a, Vector& b) {
  const Zipped zipped = __builtin_convertvector(a, Zipped) | __builtin_convertvector(b, Zipped) << 8;
  std::memcpy(&a, &zipped, sizeof a);
  std::memcpy(&b, reinterpret_cast<const std::byte*>(&zipped) + sizeof a, sizeof b);
}

inline void unzip(Vector& a, Vector& b) {
  const Vector both[] = {a, b};
  Zipped zipped;
  std::memcpy(&zipped, both, sizeof zipped);
  a = __builtin_convertvector(zipped, Vector);
  b = __builtin_convertvector(zipped >> 8, Vector);
}

inline uint64_t equal(const std::byte* block, Vector value) {
  uint64_t bits = 0;
  for (size_t at = 0; at < kBlock; at += sizeof(Vector)) {
    Vector bytes;
    std::memcpy(&bytes, block + at, sizeof bytes);
    const Words found = Words(bytes == value) & kBitOfByte;
    bits |= (found[0] * kOnes >> 56 | found[1] * kOnes >> 56 << 8) << at;  // the top byte is the sum of all
  }
  return bits;
}

inline Vector choose(Bits bits, Vector no, Vector yes) {
  const Words spread = {(bits & 0xff) * kOnes, (bits >> 8) * kOnes};
  return no ^ ((no ^ yes) & Vector(Vector(spread & kBitOfByte) != 0));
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
