#pragma once

#include <atomic>
#include <span>

#include "base/connection.h"

// The receiver tells of each buffer by writing slot `sequence % kSlots` of a ring in the sender's memory. A
// slot is these words: the buffer's address, a key for each link, its capacity and tag, and a seal.
//
// No slot is overwritten before it has been read: the sender reads them in order, and all those that it has
// not read are among the receiver's kSlots unfilled buffers.
namespace nccl_ucx::proto::direct {

inline constexpr size_t kSlots = kMaxSends;
inline constexpr size_t kWordsBesideKeys = 3;
inline constexpr size_t kPlainSlotWords = kWordsBesideKeys + 1;

class Slot {
 public:
  explicit Slot(std::span<uint64_t> words) : words_(words) {}

  size_t size() const { return words_.size(); }
  uint64_t address() const { return words_[0]; }
  uint64_t key(size_t link) const { return words_[1 + link]; }
  uint32_t capacity() const { return static_cast<uint32_t>(words_.rbegin()[1]); }
  int32_t tag() const { return static_cast<int32_t>(words_.rbegin()[1] >> 32); }
  uint8_t buffer() const { return static_cast<uint8_t>(words_.back()); }

  // The address and the keys must be there already.
  void seal(uint32_t capacity, int32_t tag, uint8_t buffer, uint64_t sequence) const {
    words_.rbegin()[1] = uint64_t{static_cast<uint32_t>(tag)} << 32 | capacity;
    uint64_t hash = buffer * kOdd;
#pragma GCC unroll 3
    for (size_t i = 0; i < words_.size() - 1; ++i) hash = mixed(hash, words_[i]);
    words_.back() = sealOf(hash, buffer, sequence);
  }

  // Copies a slot that a NIC may be writing. Its bytes can land in any order, so only the seal shows that the
  // copy is whole, and is not that of an earlier lap.
  bool read(uint64_t* source, uint64_t sequence) const {
    const auto load = [&](size_t i) {
      return words_[i] = std::atomic_ref(source[i]).load(std::memory_order_relaxed);
    };
    const uint64_t seal = load(words_.size() - 1);
    uint64_t hash = static_cast<uint8_t>(seal) * kOdd;
#pragma GCC unroll 3
    for (size_t i = 0; i < words_.size() - 1; ++i) hash = mixed(hash, load(i));
    return seal == sealOf(hash, static_cast<uint8_t>(seal), sequence);
  }

 private:
  static constexpr uint64_t kOdd = 0x9E3779B97F4A7C15;

  // Both halves of the product, so that any byte of a word changes every byte of the seal.
  static uint64_t mixed(uint64_t hash, uint64_t word) {
    const __uint128_t product = __uint128_t{hash ^ word} * kOdd;
    return static_cast<uint64_t>(product) ^ static_cast<uint64_t>(product >> 64);
  }
  static uint64_t sealOf(uint64_t hash, uint8_t buffer, uint64_t sequence) {
    return (hash + sequence) << 8 | buffer;
  }

  std::span<uint64_t> words_;
};

}  // namespace nccl_ucx::proto::direct
