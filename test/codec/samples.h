// Data for the codec's tests and its benchmark.
#pragma once

#include <string_view>
#include <vector>

#include "base/bytes.h"

namespace nccl_ucx::test {

using Piece = std::vector<std::byte>;

struct Sample {
  std::string_view name;
  double leastRatio;  // in pieces of 64 KiB; 1 if it must not shrink, 0 if it only must survive
  uint32_t (*word)(uint64_t seed, size_t index);

  Piece make(uint64_t seed, size_t size) const;
};

std::span<const Sample> samples();

// A piece of any sample and size. Some change their sample midway, and some have a few bytes changed.
Piece anyPiece(uint64_t seed);

}  // namespace nccl_ucx::test
