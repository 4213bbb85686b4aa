#pragma once

#include <atomic>
#include <cstdint>

#include "base/bytes.h"

namespace nccl_ucx::proto {

// Copies into a receive buffer, which under LL and LL128 a kernel is polling: a flag must not be seen before
// the bytes that it vouches for. memcpy may tear a word, and writes in any order.
// `target` is a multiple of 128 bytes into its message.
inline void copyInOrder(Bytes bytes, std::byte* target) {
  struct [[gnu::packed, gnu::may_alias]] Pair {
    uint64_t words __attribute__((vector_size(16)));
  };
  // RCCL's LL128 has a flag at the end of every 64 bytes, and NCCL's at the end of every other 64.
  constexpr size_t kPairsInLine = 64 / sizeof(Pair);
  const auto* from = reinterpret_cast<const Pair*>(bytes.data());
  auto* to = reinterpret_cast<volatile Pair*>(target);
  const size_t pairs = bytes.size() / sizeof(Pair);
  size_t done = 0;
#pragma GCC unroll 2
  for (; done + kPairsInLine <= pairs; done += kPairsInLine) {
#pragma GCC unroll 4
    for (size_t i = 0; i < kPairsInLine - 1; ++i) to[done + i].words = from[done + i].words;
#ifndef __x86_64__  // where stores keep their order anyway
    std::atomic_thread_fence(std::memory_order_release);
#endif
    to[done + kPairsInLine - 1].words = from[done + kPairsInLine - 1].words;
  }
  for (; done < pairs; ++done) to[done].words = from[done].words;
  copyBytes(bytes.subspan(pairs * sizeof(Pair)), target + pairs * sizeof(Pair));
}

}  // namespace nccl_ucx::proto
