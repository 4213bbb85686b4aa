#include "proto/stream/unexpected_pool.h"

#include <new>

namespace nccl_ucx::proto::stream {

UnexpectedPool::UnexpectedPool(uint32_t blocks)
    : capacity_(blocks),
      memory_(blocks * (kBytesPerCredit + sizeof(Unexpected) + sizeof(uint32_t)),
              "cannot reserve NCCL_NET_UCX_EAGER_WINDOW bytes for a peer"),
      entries_(reinterpret_cast<Unexpected*>(block(capacity_))),
      following_(reinterpret_cast<uint32_t*>(entries_ + capacity_)),
      free_(blocks) {}

uint32_t UnexpectedPool::takeBlock() {
  if (free_ == capacity_) return touched_++;
  const uint32_t index = free_;
  free_ = following_[index];
  return index;
}

Unexpected* UnexpectedPool::store(const Record& record, Bytes body) {
  const uint32_t needed = creditsFor(body.size());
  if (needed > capacity_ - used_) return nullptr;
  used_ += needed;
  const uint32_t first = takeBlock();
  uint32_t last = first;
  for (; body.size() > kBytesPerCredit; body = body.subspan(kBytesPerCredit)) {
    copyBytes(body.first(kBytesPerCredit), block(last));
    const uint32_t added = takeBlock();
    following_[std::exchange(last, added)] = added;
  }
  copyBytes(body, block(last));
  return new (&entries_[first]) Unexpected{record, last, nullptr};
}

void UnexpectedPool::release(Unexpected& stored) {
  used_ -= creditsFor(stored.record.value);
  following_[stored.lastBlock] = free_;
  free_ = firstBlock(stored);
}

void UnexpectedPool::trim() {
  if (used_ > 0 || touched_ == 0) return;
  memory_.discard();
  touched_ = 0;
  free_ = capacity_;
}

}  // namespace nccl_ucx::proto::stream
