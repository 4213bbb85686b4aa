#pragma once

#include <map>

#include "unit/ensure.h"
#include "unit/samples.h"

namespace nccl_ucx::test {

// An unexpected pool beside a model of it: a string for each record, under a key of the caller's. Throws
// std::logic_error as soon as the two differ.
class CheckedPool {
 public:
  explicit CheckedPool(uint32_t blocks) : pool_(blocks), freeBlocks_(blocks) {}

  // Replaces the record under that key. False if there is no room.
  bool store(uint32_t key, proto::Record record, Bytes body) {
    release(key);
    record.value = body.size();
    const size_t blocks = body.empty() ? 1 : (body.size() - 1) / proto::stream::kBytesPerCredit + 1;
    proto::stream::Unexpected* stored = pool_.store(record, body);
    ensure((stored != nullptr) == (blocks <= freeBlocks_), "the pool has miscounted its room");
    if (!stored) return false;
    freeBlocks_ -= blocks;
    held_[key] = {stored, blocks, asText(bytesOf(record)) + asText(body)};
    return true;
  }

  void release(uint32_t key) {
    const auto node = held_.extract(key);
    if (!node) return;
    const Held& held = node.mapped();
    std::string bytes = asText(bytesOf(held.stored->record));
    pool_.forEachBlock(*held.stored, [&](Bytes block, uint32_t offset) {
      ensure(sizeof(proto::Record) + offset == bytes.size(), "a block is out of place");
      bytes += asText(block);
    });
    ensure(bytes == held.bytes, "the pool gave back other bytes than it took");
    freeBlocks_ += held.blocks;
    pool_.release(*held.stored);
  }

  void releaseAll() {
    while (!held_.empty()) release(held_.begin()->first);
  }

  void trim() { pool_.trim(); }

 private:
  struct Held {
    proto::stream::Unexpected* stored;
    size_t blocks;
    std::string bytes;
  };

  proto::stream::UnexpectedPool pool_;
  size_t freeBlocks_;
  std::map<uint32_t, Held> held_;
};

}  // namespace nccl_ucx::test
