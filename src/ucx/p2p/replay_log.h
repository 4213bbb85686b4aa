#pragma once

#include <memory>

#include "ucx/p2p/records.h"

namespace nccl_ucx::ucx::p2p {

// Under failover: the counted records that a path has written, with their bodies, until they are
// acknowledged.
class ReplayLog {
 public:
  Bytes records() const { return {bytes_.get() + start_, end_ - start_}; }

  // A packet can be put together in this room and then committed, which saves a copy.
  std::byte* reserve(size_t size) {
    if (capacity_ - end_ < size) makeRoom(size);
    return bytes_.get() + end_;
  }
  void commit(size_t size) { end_ += size; }
  void append(Bytes bytes) {
    copyBytes(bytes, reserve(bytes.size()));
    commit(bytes.size());
  }

  void dropOldest(uint32_t count);
  void clear() { start_ = end_ = 0; }
  // Gives the memory back if nothing is held.
  void trim();

 private:
  void makeRoom(size_t size);

  std::unique_ptr<std::byte[]> bytes_;
  size_t capacity_ = 0;
  size_t start_ = 0;
  size_t end_ = 0;
};

}  // namespace nccl_ucx::ucx::p2p
