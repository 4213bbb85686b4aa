#include "ucx/p2p/replay_log.h"

namespace nccl_ucx::ucx::p2p {

void ReplayLog::dropOldest(uint32_t count) {
  for (Record record; count > 0; --count) {
    std::memcpy(&record, bytes_.get() + start_, sizeof record);
    start_ += sizeof record + record.body;
  }
  if (start_ == end_) clear();
}

void ReplayLog::trim() {
  if (start_ == end_) *this = {};
}

// What is held takes at most a quarter afterwards, so moving it costs little for each byte written.
void ReplayLog::makeRoom(size_t size) {
  const size_t held = end_ - start_;
  if (4 * held + size > capacity_) {
    const size_t capacity = 4 * held + 2 * size;
    auto larger = std::make_unique_for_overwrite<std::byte[]>(capacity);
    copyBytes(records(), larger.get());
    bytes_ = std::move(larger);
    capacity_ = capacity;
  } else if (held > 0) {
    std::memmove(bytes_.get(), bytes_.get() + start_, held);
  }
  start_ = 0;
  end_ = held;
}

}  // namespace nccl_ucx::ucx::p2p
