#pragma once

#include <cstdint>
#include <vector>

namespace nccl_ucx {

// Numbers objects for a peer to name them by. A lookup is one array access, and a stale id finds nothing,
// because ids only grow.
template <class T>
class IdTable {
 public:
  bool empty() const { return used_ == 0; }

  // What `add` will return, which is never 0.
  uint32_t nextId() {
    if (2 * (used_ + 1) > slots_.size()) grow();
    while (next_ == 0 || slots_[next_ & mask_].item) ++next_;
    return next_;
  }

  uint32_t add(T& item) {
    const uint32_t id = nextId();
    slots_[id & mask_] = {id, &item};
    ++used_;
    return next_++;
  }

  template <class Visitor>
  void forEach(Visitor visit) const {
    for (const Slot& slot : slots_) {
      if (slot.item) visit(*slot.item);
    }
  }

  void remove(uint32_t id) {
    if (!find(id)) return;
    slots_[id & mask_] = {};
    --used_;
  }

  T* find(uint32_t id) const {
    const Slot& slot = slots_[id & mask_];
    return slot.id == id ? slot.item : nullptr;
  }

 private:
  struct Slot {
    uint32_t id = 0;
    T* item = nullptr;
  };

  // Ids that differ under the old mask differ under the new one.
  void grow() {
    std::vector<Slot> larger(2 * slots_.size());
    mask_ = 2 * mask_ + 1;
    for (const Slot& slot : slots_) {
      if (slot.item) larger[slot.id & mask_] = slot;
    }
    slots_.swap(larger);
  }

  std::vector<Slot> slots_{1};
  uint32_t mask_ = 0;
  uint32_t next_ = 1;
  size_t used_ = 0;
};

}  // namespace nccl_ucx
