#pragma once

#include <memory>
#include <vector>

#include "ucx/p2p/records.h"

namespace nccl_ucx::ucx::p2p {

// Under failover: the counted records that a path has written, with their bodies, until they are
// acknowledged. They lie in chunks, which are used again while they are still in the cache.
class ReplayLog {
 public:
  // A packet can be put together in this room and then committed, which saves a copy.
  std::byte* reserve(size_t size) {
    if (held_.empty() || held_.back().capacity - held_.back().end < size) addChunk(size);
    return held_.back().bytes.get() + held_.back().end;
  }
  void commit(size_t size) { held_.back().end += size; }
  void append(Bytes records, Bytes lastBody) {
    copyBytes(lastBody, copyBytes(records, reserve(records.size() + lastBody.size())));
    commit(records.size() + lastBody.size());
  }

  // Calls visit(record, body) for each, oldest first.
  template <class Visitor>
  void forEach(Visitor visit) const {
    for (const Chunk& chunk : held_)
      forEachRecord({chunk.bytes.get() + chunk.start, chunk.end - chunk.start}, visit);
  }
  void dropOldest(uint32_t count);
  // Gives back the memory that holds nothing.
  void trim() { spare_.clear(); }

 private:
  struct Chunk {
    std::unique_ptr<std::byte[]> bytes;
    size_t capacity = 0;
    size_t start = 0;
    size_t end = 0;
  };

  void addChunk(size_t room);

  std::vector<Chunk> held_;
  std::vector<Chunk> spare_;
};

}  // namespace nccl_ucx::ucx::p2p
