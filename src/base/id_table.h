#pragma once

#include <cstdint>
#include <vector>

namespace nccl_ucx {

// Numbers objects for a peer to name them by. A lookup is one array access, and a stale id finds nothing,
// because ids only grow.
template <class T>
class IdTable {
 public:
  // Never returns 0.
  uint32_t add(T& item) {
    if (2 * (used_ + 1) > slots_.size()) grow();
    do {
      ++last_;
    } while (last_ == 0 || slots_[last_ & mask_].item);
    slots_[last_ & mask_] = {last_, &item};
    ++used_;
    return last_;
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
  uint32_t last_ = 0;
  size_t used_ = 0;
};

}  // namespace nccl_ucx
