#pragma once

#include <map>

#include "unit/ensure.h"
#include "unit/samples.h"

namespace nccl_ucx::test {

// A stash beside a model of it: a string for each message, under a key of the caller's. Throws
// std::logic_error as soon as the two differ.
class CheckedStash {
 public:
  explicit CheckedStash(uint32_t blocks) : stash_(blocks), freeBlocks_(blocks) {}

  // Replaces the message under that key. False if there is no room.
  bool open(uint32_t key, const ucx::Record& record) {
    release(key);
    const size_t blocks = record.size == 0 ? 1 : (record.size - 1) / ucx::Stash::kBlockSize + 1;
    ucx::Arrival* arrival = stash_.open(record);
    ensure((arrival != nullptr) == (blocks <= freeBlocks_), "the stash has miscounted its room");
    if (!arrival) return false;
    freeBlocks_ -= blocks;
    held_[key] = {arrival, record, blocks, {}};
    return true;
  }

  // Takes as many of the bytes as the message still lacks.
  void append(uint32_t key, ucx::Bytes bytes) {
    const auto found = held_.find(key);
    if (found == held_.end()) return;
    Message& message = found->second;
    bytes = bytes.first(std::min(bytes.size(), message.record.size - message.bytes.size()));
    stash_.append(*message.arrival, bytes);
    message.bytes += asText(bytes);
  }

  void release(uint32_t key) {
    const auto node = held_.extract(key);
    if (!node) return;
    compare(node.mapped());
    freeBlocks_ += node.mapped().blocks;
    stash_.release(*node.mapped().arrival);
  }

  void releaseAll() {
    while (!held_.empty()) release(held_.begin()->first);
  }

  void trim() { stash_.trim(); }

 private:
  struct Message {
    ucx::Arrival* arrival;
    ucx::Record record;
    size_t blocks;
    std::string bytes;
  };

  void compare(const Message& message) const {
    ensure(asText(ucx::bytesOf(message.arrival->record)) == asText(ucx::bytesOf(message.record)),
           "the stash has changed a record");
    ensure(message.arrival->stored == message.bytes.size(), "the stash has miscounted a message's bytes");
    const std::string beyond(ucx::Stash::kBlockSize, '#');
    std::string copy = std::string(message.bytes.size(), '?') + beyond;
    stash_.copyOut(*message.arrival, reinterpret_cast<std::byte*>(copy.data()));
    ensure(copy == message.bytes + beyond, "the stash gave back other bytes than it took");
  }

  ucx::Stash stash_;
  size_t freeBlocks_;
  std::map<uint32_t, Message> held_;
};

}  // namespace nccl_ucx::test
