#include "codec/samples.h"

#include <algorithm>
#include <array>

#include "cli/host/made_up_tensors.h"
#include "codec/codec.h"

namespace nccl_ucx::test {
namespace {

using cli::madeUpWeight;
using cli::scrambled;

constexpr uint32_t kFlag = 1234;

uint32_t randomWord(uint64_t seed, size_t i) {
  return scrambled((seed << 32) + i);
}

uint32_t fp32(uint64_t seed, size_t i) {
  return std::bit_cast<uint32_t>(madeUpWeight(seed, i));
}

uint32_t bf16(uint64_t seed, size_t i) {
  return fp32(seed, 2 * i) >> 16 | (fp32(seed, 2 * i + 1) & 0xffff0000);
}

uint32_t fp16(uint64_t seed, size_t i) {
  const auto half = [&](size_t index) {
    const auto bits =
        std::bit_cast<uint32_t>(madeUpWeight(seed, index) * 0x1p-108F);  // has fp16's bias, times 16
    return (bits >> 16 & 0x8000) | (bits >> 13 & 0x7fff);
  };
  return half(2 * i) | half(2 * i + 1) << 16;
}

// A ring sends each partial sum once, and the whole sum kRanks - 1 times.
template <size_t kRanks>
uint32_t ring(uint64_t seed, size_t i) {
  float sum = 0;
  for (size_t rank = 0; rank <= std::min(seed % (2 * kRanks - 2), kRanks - 1); ++rank) {
    sum += cli::madeUpGradient(seed * kRanks + rank, i);
  }
  return std::bit_cast<uint32_t>(sum);
}

template <auto kData>
uint32_t ll(uint64_t seed, size_t i) {
  return i % 2 != 0 ? kFlag : kData(seed, i / 2);
}

template <auto kData>
uint32_t ll128(uint64_t seed, size_t i) {
  return i % 32 == 30 ? kFlag : i % 32 == 31 ? 0 : kData(seed, i);
}

// As in an embedding's gradient, two rows in three are zeros.
uint32_t zeroRows(uint64_t seed, size_t i) {
  return (i / cli::kColumns + seed) % 3 == 0 ? ring<2>(2 * seed, i) : 0;
}

uint32_t relu(uint64_t seed, size_t i) {
  const uint32_t word = bf16(seed, i);
  return word & ~((word >> 15 & 0x10001) * 0xffff);
}

// NaNs of every payload, infinities, zeros and denormals, of both signs, as fp32, bf16 and fp16.
uint32_t specials(uint64_t seed, size_t i) {
  const uint32_t bits = randomWord(seed, i);
  const std::array<uint32_t, 8> choices = {bits | 0x7f800000, (bits & 0x80000000) | 0x7f800000,
                                           bits | 0x7f807f80, bits | 0x7c007c00,
                                           bits & 0x80008000, bits & 0x807fffff,
                                           fp32(seed, i),     bf16(seed, i)};
  return choices[(seed + randomWord(~seed, i) % 3) % choices.size()];
}

// Each value is half as common as the one before, which takes the most tiers.
uint32_t geometric(uint64_t seed, size_t i) {
  uint32_t word = 0;
  for (size_t k = 0; k < 4; ++k)
    word = word << 8 | std::countr_zero(randomWord(seed, 4 * i + k)) / (1 + seed % 3);
  return word;
}

constexpr Sample kSamples[] = {
    {"ring-of-2", 2.3, ring<2>},
    {"ring-of-4", 1.9, ring<4>},
    {"bf16", 1.48, bf16},
    {"fp16", 1.12, fp16},
    {"fp32", 1.18, fp32},
    {"relu-bf16", 2.15, relu},
    {"ll-ring-of-2", 4.5, ll<ring<2>>},
    {"ll-random", 1.99, ll<randomWord>},
    {"ll128-bf16", 1.57, ll128<bf16>},
    {"ll128-random", 1.06, ll128<randomWord>},
    {"zero-rows", 7, zeroRows},
    {"zeros", 3000, [](uint64_t, size_t) { return 0U; }},
    {"random", 1, randomWord},
    {"specials", 0, specials},
    {"geometric", 0, geometric},
};

}  // namespace

Piece Sample::make(uint64_t seed, size_t size) const {
  Piece piece(size + sizeof(uint32_t));
  for (size_t at = 0; at < size; at += sizeof(uint32_t))
    copyBytes(bytesOf(word(seed, at / sizeof(uint32_t))), &piece[at]);
  piece.resize(size);
  return piece;
}

std::span<const Sample> samples() {
  return kSamples;
}

Piece anyPiece(uint64_t seed) {
  auto roll = [next = seed << 8](size_t limit) mutable { return scrambled(next++) % limit; };
  const size_t largest = codec::kLargestPiece >> roll(7);
  const size_t size = roll(4) == 0 ? largest : 1 + roll(largest);
  Piece piece = kSamples[seed % std::size(kSamples)].make(seed / std::size(kSamples), size);
  if (roll(3) == 0) {
    const size_t from = roll(size);
    const Sample& other = kSamples[roll(std::size(kSamples))];
    copyBytes(other.make(seed, roll(size - from)), &piece[from]);
  }
  for (size_t changes = roll(2) * roll(5); changes > 0; --changes) piece[roll(size)] ^= std::byte{0x55};
  return piece;
}

}  // namespace nccl_ucx::test
