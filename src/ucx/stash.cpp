#include "ucx/stash.h"

#include <sys/mman.h>

#include <algorithm>
#include <new>

#include "base/status.h"
#include "ucx/delivery.h"

namespace nccl_ucx::ucx {

Stash::Stash(uint32_t blocks) : capacity_(blocks), free_(blocks) {
  void* memory =
      mmap(nullptr, mappedSize(), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (memory == MAP_FAILED) throw systemError("cannot reserve NCCL_NET_UCX_EAGER_WINDOW bytes for a peer");
  madvise(memory, mappedSize(), MADV_NOHUGEPAGE);  // or one early byte would cost 2 MiB for each peer
  blocks_ = static_cast<std::byte*>(memory);
  arrivals_ = reinterpret_cast<Arrival*>(block(capacity_));
  following_ = reinterpret_cast<uint32_t*>(arrivals_ + capacity_);
}

Stash::~Stash() {
  munmap(blocks_, mappedSize());
}

size_t Stash::mappedSize() const {
  return capacity_ * (kBlockSize + sizeof(Arrival) + sizeof(uint32_t));
}

uint32_t Stash::takeBlock() {
  if (free_ == capacity_) return touched_++;
  const uint32_t index = free_;
  free_ = following_[index];
  return index;
}

Arrival* Stash::open(const Record& record) {
  const uint32_t needed = creditsFor(record.size);
  if (needed > capacity_ - promised_) return nullptr;
  promised_ += needed;
  const uint32_t first = takeBlock();
  return new (&arrivals_[first]) Arrival{.record = record, .lastBlock = first};
}

void Stash::append(Arrival& arrival, Bytes bytes) {
  while (!bytes.empty()) {
    const uint32_t used = arrival.stored % kBlockSize;
    if (used == 0 && arrival.stored > 0) {
      const uint32_t added = takeBlock();
      following_[arrival.lastBlock] = added;
      arrival.lastBlock = added;
    }
    const size_t size = std::min<size_t>(bytes.size(), kBlockSize - used);
    std::memcpy(block(arrival.lastBlock) + used, bytes.data(), size);
    arrival.stored += size;
    bytes = bytes.subspan(size);
  }
}

void Stash::copyOut(const Arrival& arrival, std::byte* target) const {
  uint32_t index = firstBlock(arrival);
  for (uint32_t done = 0; done < arrival.stored; done += kBlockSize) {
    if (done > 0) index = following_[index];
    deliver({block(index), std::min(kBlockSize, arrival.stored - done)}, target + done);
  }
}

void Stash::release(Arrival& arrival) {
  promised_ -= creditsFor(arrival.record.size);
  following_[arrival.lastBlock] = free_;
  free_ = firstBlock(arrival);
}

void Stash::trim() {
  if (promised_ > 0 || touched_ == 0) return;
  madvise(blocks_, mappedSize(), MADV_DONTNEED);
  touched_ = 0;
  free_ = capacity_;
}

}  // namespace nccl_ucx::ucx
