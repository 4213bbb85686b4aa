#include "codec/sampling.h"

#include <algorithm>
#include <cstdlib>
#include <utility>

namespace nccl_ucx::codec {
namespace {

using Sample = std::array<uint32_t, kGroup / sizeof(uint32_t)>;

// Few places, since each may miss the cache. They are unevenly spaced, so as not to fall on one column of a
// matrix.
Sample sampleOf(Bytes data) {
  constexpr size_t kRun = 16, kRuns = kGroup / kRun;
  const size_t stride = data.size() / kGroup;
  Sample sample;
  for (size_t i = 0; i < kRuns; ++i) {
    const size_t run = i * stride + (i * 157 % 256) * stride / 256;
    std::memcpy(&sample[i * kRun / sizeof sample[0]], &data[run * kRun], kRun);
  }
  return sample;
}

// The halves of a word are numbers of their own if they tend to be of like magnitude.
Numbers guessNumbers(const Sample& sample) {
  int counted = 0, alikeAsBfloat16 = 0, alikeAsFloat16 = 0;
  for (const uint32_t word : sample) {
    const int low = static_cast<int>(word & 0x7fff), high = static_cast<int>(word >> 16 & 0x7fff);
    const int counts = ((low & 0xff) != 0) & (high != 0);  // zeros say nothing
    counted += counts;
    alikeAsBfloat16 += counts & (std::abs(low - high) < 6 << 7);
    alikeAsFloat16 += counts & (std::abs(low - high) < 4 << 10);
  }
  if (alikeAsBfloat16 * 3 > counted * 2 + 6) return Numbers::Bfloat16;
  return alikeAsFloat16 * 2 > counted + 12 ? Numbers::Float16 : Numbers::Float32;
}

// Whether bytes from different places are equal often enough for a tier to gain. Random ones match 2 in 512.
bool repeats(const std::byte* block) {
  std::array<std::byte, 2 * kBlock> twice;
  copyBytes({block, kBlock}, copyBytes({block, kBlock}, twice.data()));
  std::array<uint8_t, kBlock> matches{};
  for (size_t shift = 9; shift < 32; shift += 3) {
    for (size_t i = 0; i < kBlock; ++i) matches[i] += twice[i] == twice[i + shift];
  }
  uint16_t total = 0;
  for (const uint8_t count : matches) total += count;
  return total >= 12;
}

// One more than the true count, so that 0 can mark a value that has been taken.
using Counts = std::array<uint8_t, 256>;

// Returns its count.
size_t takeCommonest(Counts& counts, uint8_t& value) {
  uint8_t most = 0;
  for (const uint8_t count : counts) most = std::max(most, count);
  value = static_cast<uint8_t*>(std::memchr(counts.data(), most, counts.size())) - counts.data();
  return std::exchange(counts[value], 0) - 1;
}

}  // namespace

Lines guessLines(Bytes piece) {
  for (const Lines lines : {Lines::Ll, Lines::Ll128}) {
    const LineShape shape = shapeOf(lines);
    const auto flagOf = [&](size_t line) {
      uint32_t flag;  // LL128's is longer, but counts up from 1 too
      std::memcpy(&flag, &piece[line * shape.size + shape.data()], sizeof flag);
      return flag;
    };
    if (flagOf(0) != 0 && flagOf(0) == flagOf(1) && flagOf(0) == flagOf(piece.size() / shape.size - 1))
      return lines;
  }
  return Lines::None;
}

Header guessPlanes(const Kernels& kernels, Bytes data) {
  const Sample sample = sampleOf(data);
  Header header{Lines::None, guessNumbers(sample), 0};
  std::byte planes[4][2 * kBlock];
  kernels.split[header.numbers](bytesOf(sample).data(), 1, {planes[0], planes[1], planes[2], planes[3]});
  for (size_t plane = 0; plane < planeCount(header.numbers); ++plane) {
    header.codedPlanes |= repeats(planes[plane]) << plane;
  }
  return header;
}

Tier guessTier(Bytes stream) {
  Tier tier;
  if (stream.size() < 4 * kBlock) return tier;
  if (std::memcmp(stream.data(), stream.data() + 1, stream.size() - 1) == 0) {
    return {.coding = Coding::Constant, .values = {static_cast<uint8_t>(stream[0])}};
  }
  const size_t samples = std::clamp<size_t>(stream.size() / 64, 48, 192);
  const size_t step = (stream.size() / samples - 1) | 1;
  Counts counts;
  counts.fill(1);
  for (size_t i = 0; i < samples; ++i) ++counts[static_cast<uint8_t>(stream[i * step])];

  // The best coding spends the fewest bits for each byte that it names. Its time is charged as part of a bit.
  constexpr float kTime = 0.125F;
  float least = 7.5F;  // a raw byte costs 8
  size_t taken = 0, named = 0;
  for (const Coding coding : {Coding::OneBit, Coding::TwoBits, Coding::ThreeBits}) {
    const float bits = static_cast<float>(bitsOf(coding)) + kTime;
    if (bits >= least) break;
    while (taken < valueCount(coding)) named += takeCommonest(counts, tier.values[taken++]);
    const float cost = bits * static_cast<float>(samples) / static_cast<float>(named);
    if (cost >= least) continue;
    least = cost;
    tier.coding = coding;
  }
  return tier;
}

}  // namespace nccl_ucx::codec
