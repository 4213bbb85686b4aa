// Compressing and expanding eight bytes by table, where no instruction does it.
#pragma once

#include <array>
#include <cstdint>

namespace nccl_ucx::codec {

// Row N holds the shuffle for mask N. One more row lets the last be loaded as 16 bytes.
using Shuffles = std::array<std::array<uint8_t, 8>, 257>;

inline constexpr uint8_t kZeroByte = 0x80;  // the index that gives 0, on x86 and on Arm

constexpr Shuffles makeShuffles(bool expands) {
  Shuffles shuffles{};
  for (size_t mask = 0; mask < 256; ++mask) {
    shuffles[mask].fill(kZeroByte);
    for (uint8_t wide = 0, narrow = 0; wide < 8; ++wide) {
      if ((mask >> wide & 1) == 0) continue;
      shuffles[mask][expands ? wide : narrow] = expands ? narrow : wide;
      ++narrow;
    }
  }
  return shuffles;
}

inline constexpr Shuffles kCompress = makeShuffles(false), kExpand = makeShuffles(true);

}  // namespace nccl_ucx::codec
