#include "ucx/p2p/unexpected_pool.h"

#include <sys/mman.h>

#include <new>

#include "base/status.h"

namespace nccl_ucx::ucx::p2p {

UnexpectedPool::UnexpectedPool(uint32_t blocks) : capacity_(blocks), free_(blocks) {
  void* memory =
      mmap(nullptr, mappedSize(), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (memory == MAP_FAILED) throw systemError("cannot reserve NCCL_NET_UCX_EAGER_WINDOW bytes for a peer");
  madvise(memory, mappedSize(), MADV_NOHUGEPAGE);  // or one early byte would cost 2 MiB for each peer
  blocks_ = static_cast<std::byte*>(memory);
  entries_ = reinterpret_cast<Unexpected*>(block(capacity_));
  following_ = reinterpret_cast<uint32_t*>(entries_ + capacity_);
}

UnexpectedPool::~UnexpectedPool() {
  munmap(blocks_, mappedSize());
}

size_t UnexpectedPool::mappedSize() const {
  return capacity_ * (kBytesPerCredit + sizeof(Unexpected) + sizeof(uint32_t));
}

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
  used_ -= creditsFor(stored.record.body);
  following_[stored.lastBlock] = free_;
  free_ = firstBlock(stored);
}

void UnexpectedPool::trim() {
  if (used_ > 0 || touched_ == 0) return;
  madvise(blocks_, mappedSize(), MADV_DONTNEED);
  touched_ = 0;
  free_ = capacity_;
}

}  // namespace nccl_ucx::ucx::p2p
