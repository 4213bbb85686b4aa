#pragma once

#include <algorithm>
#include <cstdint>

#include "base/mapping.h"
#include "proto/stream/credits.h"

namespace nccl_ucx::proto::stream {

// An Eager record that came before its receive.
struct Unexpected {
  Record record;
  uint32_t lastBlock;
  Unexpected* next;
};

// Holds what the unexpected queues of one peer's connections contain, in a block for each credit. The address
// space is reserved at once, so the data path never allocates; a page costs memory only once it is needed.
class UnexpectedPool {
 public:
  explicit UnexpectedPool(uint32_t blocks);

  // `body` is decoded. Null if there is no room.
  Unexpected* store(const Record& record, Bytes body);
  // Calls visit(bytes, offset in the body) for each block.
  template <class Visitor>
  void forEachBlock(const Unexpected& stored, Visitor visit) const {
    uint32_t index = firstBlock(stored);
    for (uint32_t done = 0; done < stored.record.value; done += kBytesPerCredit) {
      if (done > 0) index = following_[index];
      visit(Bytes(block(index), std::min(kBytesPerCredit, stored.record.value - done)), done);
    }
  }
  void release(Unexpected& stored);
  // Gives the pages back to the system if nothing is held.
  void trim();

 private:
  uint32_t takeBlock();
  uint32_t firstBlock(const Unexpected& stored) const { return static_cast<uint32_t>(&stored - entries_); }
  std::byte* block(uint32_t index) const { return memory_.data() + size_t{index} * kBytesPerCredit; }

  const uint32_t capacity_;
  const Mapping memory_;
  Unexpected* const entries_;  // a record's is at the index of its first block
  uint32_t* const following_;
  uint32_t used_ = 0;
  uint32_t touched_ = 0;
  uint32_t free_;  // the head of a chain; capacity_ ends it
};

}  // namespace nccl_ucx::proto::stream
