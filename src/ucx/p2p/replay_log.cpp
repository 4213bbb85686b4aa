#include "ucx/p2p/replay_log.h"

#include <algorithm>

namespace nccl_ucx::ucx::p2p {

void ReplayLog::dropOldest(uint32_t count) {
  auto chunk = held_.begin();
  for (; chunk != held_.end(); ++chunk) {
    for (Record record; count > 0 && chunk->start < chunk->end; --count) {
      std::memcpy(&record, chunk->bytes.get() + chunk->start, sizeof record);
      chunk->start += sizeof record + record.body;
    }
    if (chunk->start < chunk->end) break;
    spare_.push_back({std::move(chunk->bytes), chunk->capacity});
  }
  held_.erase(held_.begin(), chunk);
}

void ReplayLog::addChunk(size_t room) {
  constexpr size_t kSmallestChunk = 4096;
  while (!spare_.empty() && spare_.back().capacity < room) spare_.pop_back();
  if (spare_.empty()) {
    const size_t capacity = std::max(kSmallestChunk, 2 * room);
    spare_.push_back({std::make_unique_for_overwrite<std::byte[]>(capacity), capacity});
  }
  held_.push_back(std::move(spare_.back()));
  spare_.pop_back();
  spare_.reserve(spare_.size() + held_.size());  // so that an acknowledgement never allocates
}

}  // namespace nccl_ucx::ucx::p2p
