#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <new>
#include <type_traits>
#include <utility>

namespace nccl_ucx {

// A fixed number of T. Slots are reused most recent first, so those never needed stay untouched memory.
template <class T, size_t Capacity>
class SlotPool {
  static_assert(std::is_trivially_destructible_v<T> && Capacity <= UINT16_MAX);

 public:
  SlotPool() {}  // NOLINT(modernize-use-equals-default): a defaulted one would zero every slot
  SlotPool(const SlotPool&) = delete;
  SlotPool& operator=(const SlotPool&) = delete;

  bool empty() const { return used_ == 0; }
  bool full() const { return used_ == Capacity; }

  // Null if full.
  template <class... Arguments>
  T* acquire(Arguments&&... arguments) {
    if (!free_ && full()) return nullptr;
    Slot* slot = free_ ? std::exchange(free_, free_->next) : &slots_[touched_++];
    slot->next = slot;
    ++used_;
    return new (&slot->item) T{std::forward<Arguments>(arguments)...};
  }

  void release(T& item) {
    Slot* slot = reinterpret_cast<Slot*>(&item);
    slot->next = std::exchange(free_, slot);
    --used_;
  }

  bool holds(const void* item) const {
    return reinterpret_cast<uintptr_t>(item) - reinterpret_cast<uintptr_t>(slots_.data()) < sizeof slots_;
  }

  uint16_t indexOf(const T& item) const {
    return static_cast<uint16_t>(reinterpret_cast<const Slot*>(&item) - slots_.data());
  }

  // Null unless that slot is taken, so an index from a peer is safe here.
  T* find(size_t index) {
    return index < touched_ && slots_[index].isTaken() ? &slots_[index].item : nullptr;
  }

  template <class Visitor>
  void forEach(Visitor visit) {
    for (size_t index = 0; index < touched_; ++index) {
      if (slots_[index].isTaken()) visit(slots_[index].item);
    }
  }

 private:
  struct Slot {
    Slot() {}  // NOLINT(modernize-use-equals-default): leaves the item unborn
    bool isTaken() const { return next == this; }

    union {
      T item;
    };
    Slot* next;  // in the chain of free slots
  };

  size_t used_ = 0;
  size_t touched_ = 0;
  Slot* free_ = nullptr;
  std::array<Slot, Capacity> slots_;
};

}  // namespace nccl_ucx
