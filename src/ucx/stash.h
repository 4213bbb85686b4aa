#pragma once

#include <algorithm>
#include <cstdint>

#include "ucx/records.h"

namespace nccl_ucx::ucx {

// A message, or the offer of one, that came before its receive.
struct Arrival {
  Record record;
  void* rendezvous = nullptr;  // UCX's descriptor, if the bytes come that way
  uint32_t stored = 0;
  uint32_t lastBlock = 0;
  Arrival* next = nullptr;
};

// Holds a peer's early messages, in blocks that the peer pays for with credits. The address space is
// reserved at once, so the data path never allocates; a page costs memory only once it has been needed.
class Stash {
 public:
  static constexpr uint32_t kBlockSize = 4096;
  static uint32_t creditsFor(size_t size) {
    return static_cast<uint32_t>(std::max<size_t>(1, (size + kBlockSize - 1) / kBlockSize));
  }

  explicit Stash(uint32_t blocks);
  Stash(const Stash&) = delete;
  Stash& operator=(const Stash&) = delete;
  ~Stash();

  // Sets room aside for record.size bytes; null if there is not enough.
  Arrival* open(const Record& record);
  // The caller keeps the bytes within record.size.
  void append(Arrival& arrival, Bytes bytes);
  void copyOut(const Arrival& arrival, std::byte* target) const;
  void release(Arrival& arrival);
  // Gives the pages back to the system if nothing is held.
  void trim();

 private:
  size_t mappedSize() const;
  uint32_t takeBlock();
  uint32_t firstBlock(const Arrival& arrival) const { return static_cast<uint32_t>(&arrival - arrivals_); }
  std::byte* block(uint32_t index) const { return blocks_ + size_t{index} * kBlockSize; }

  const uint32_t capacity_;
  std::byte* blocks_;
  Arrival* arrivals_;  // a message's is at the index of its first block
  uint32_t* following_;
  uint32_t promised_ = 0;
  uint32_t touched_ = 0;
  uint32_t free_;  // the head of a chain; capacity_ ends it
};

}  // namespace nccl_ucx::ucx
