// Numbers that shrink as a real model's do. Integers and exact steps only, so every machine makes the same
// bits.
#pragma once

#include <bit>
#include <cstdint>

namespace nccl_ucx::cli {

inline constexpr uint64_t kColumns = 768;  // of every made-up matrix

// The output of SplitMix64. No two inputs give the same one.
constexpr uint64_t scrambled(uint64_t number) {
  number = (number + 1) * 0x9e3779b97f4a7c15;
  number = (number ^ number >> 30) * 0xbf58476d1ce4e5b9;
  number = (number ^ number >> 27) * 0x94d049bb133111eb;
  return number ^ number >> 31;
}

// A bell curve around 0, whose width differs from column to column of a matrix.
constexpr float madeUpWeight(uint64_t tensor, uint64_t index) {
  const uint64_t bits = scrambled((tensor << 40) + index);
  int64_t sum = -2 * 0xffff;
  for (int shift = 0; shift < 64; shift += 16) sum += static_cast<int64_t>(bits >> shift & 0xffff);
  const auto width = static_cast<int64_t>(2048 + scrambled(index % kColumns) % 2560);
  return static_cast<float>(sum * width) * 0x1p-32F;
}

constexpr uint16_t toBfloat16(float number) {
  return (std::bit_cast<uint32_t>(number) + 0x8000) >> 16;
}

// One rank's gradient under PyTorch's autocast: an fp32 that was computed in bf16. Real ones span more powers
// of two than weights do, and their rows differ in size.
constexpr float madeUpGradient(uint64_t rank, uint64_t index) {
  const uint64_t row = scrambled((rank << 40) + index / kColumns);
  const float scale = 0x1p-12F * static_cast<float>(1 << row % 5);
  return std::bit_cast<float>(uint32_t{toBfloat16(madeUpWeight(rank, index) * scale)} << 16);
}

}  // namespace nccl_ucx::cli
