#pragma once

#include <array>
#include <bitset>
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
    if (full()) return nullptr;
    const size_t index = used_ < touched_ ? free_[touched_ - used_ - 1] : touched_++;
    ++used_;
    taken_[index] = true;
    return new (&slots_[index].item) T{std::forward<Arguments>(arguments)...};
  }

  void release(T& item) {
    const uint16_t index = indexOf(item);
    taken_[index] = false;
    free_[touched_ - used_] = index;
    --used_;
  }

  uint16_t indexOf(const T& item) const {
    return static_cast<uint16_t>(reinterpret_cast<const Slot*>(&item) - slots_.data());
  }

  // Null unless that slot is taken, so an index from a peer is safe here.
  T* find(size_t index) { return index < touched_ && taken_[index] ? &slots_[index].item : nullptr; }

  template <class Visitor>
  void forEach(Visitor visit) {
    for (size_t index = 0; index < touched_; ++index) {
      if (taken_[index]) visit(slots_[index].item);
    }
  }

 private:
  union Slot {
    Slot() {}  // NOLINT(modernize-use-equals-default): leaves the item unborn
    T item;
  };

  size_t used_ = 0;
  size_t touched_ = 0;
  std::bitset<Capacity> taken_;
  std::array<uint16_t, Capacity> free_;
  std::array<Slot, Capacity> slots_;
};

}  // namespace nccl_ucx
