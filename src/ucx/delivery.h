#pragma once

#ifdef __x86_64__
#include <emmintrin.h>
#endif

#include <atomic>

#include "ucx/records.h"

namespace nccl_ucx::ucx {

// Copies into a receive buffer, which under LL and LL128 a kernel is polling: a flag must not be seen before
// the bytes that it vouches for. memcpy may tear a word, and writes in any order.
// `target` is a multiple of 128 bytes into its message.
inline void deliver(Bytes bytes, std::byte* target) {
  struct [[gnu::packed, gnu::may_alias]] Pair {
    uint64_t words __attribute__((vector_size(16)));
  };
  constexpr size_t kPairsInLine = 128 / sizeof(Pair);
  const auto* from = reinterpret_cast<const Pair*>(bytes.data());
  auto* to = reinterpret_cast<volatile Pair*>(target);
  const size_t pairs = bytes.size() / sizeof(Pair);
  size_t done = 0;
  for (; done + kPairsInLine <= pairs; done += kPairsInLine) {
#pragma GCC unroll 8
    for (size_t i = 0; i < kPairsInLine - 1; ++i) to[done + i].words = from[done + i].words;
#ifndef __x86_64__  // where stores keep their order anyway
    std::atomic_thread_fence(std::memory_order_release);
#endif
    to[done + kPairsInLine - 1].words = from[done + kPairsInLine - 1].words;
  }
  for (; done < pairs; ++done) to[done].words = from[done].words;
  copyBytes(bytes.subspan(pairs * sizeof(Pair)), target + pairs * sizeof(Pair));
}

// No LL or LL128 message is longer, unless the user has enlarged NCCL's buffers.
inline constexpr size_t kLargestPolled = 600 << 10;

// For larger messages, which would only push everything else out of the cache. Words stay whole.
inline void deliverPastCache(Bytes bytes, std::byte* target) {
#ifdef __x86_64__
  constexpr size_t kStep = sizeof(__m128i);
  if (reinterpret_cast<uintptr_t>(target) % kStep == 0) {
#pragma GCC unroll 4
    for (; bytes.size() >= kStep; bytes = bytes.subspan(kStep), target += kStep) {
      _mm_stream_si128(reinterpret_cast<__m128i*>(target),
                       _mm_loadu_si128(reinterpret_cast<const __m128i*>(bytes.data())));
    }
    _mm_sfence();
  }
#endif
  deliver(bytes, target);
}

}  // namespace nccl_ucx::ucx
