// The codec's loops, compiled once for each instruction set. All give the same bytes.
#pragma once

#include <cstring>
#include <vector>

#include "codec/format.h"

namespace nccl_ucx::codec {

using Planes = std::array<std::byte*, 4>;
using ConstPlanes = std::array<const std::byte*, 4>;

// A function for each of the first values of an enum.
template <class Enum, size_t kCount, class Function>
struct Table {
  Function* functions[kCount];

  Function* operator[](Enum value) const { return functions[static_cast<size_t>(value)]; }
};

struct Kernels {
  const char* name;

  // Copies `count` lines without their flags. False if the flags differ.
  Table<Lines, 2, bool(const std::byte* lines, size_t count, std::byte* data)> dropFlags;
  Table<Lines, 2, void(const std::byte* data, size_t count, uint64_t flag, std::byte* lines)> addFlags;

  Table<Numbers, 3, void(const std::byte* words, size_t groups, Planes)> split;
  Table<Numbers, 3, void(ConstPlanes, size_t groups, std::byte* words)> join;

  // Both return the size of the rest, and may touch one block past it.
  Table<Coding, 3, size_t(Tier, const std::byte* bytes, size_t blocks, std::byte* masks, std::byte* rest)>
      encodeTier;
  Table<Coding, 3,
        size_t(Tier, const std::byte* masks, const std::byte* rest, size_t blocks, std::byte* bytes)>
      decodeTier;
};

// Those that this CPU runs, the fastest first.
std::vector<const Kernels*> supportedKernels();

extern const Kernels kAvx512, kAvx2, kNeon, kPortable;

}  // namespace nccl_ucx::codec
