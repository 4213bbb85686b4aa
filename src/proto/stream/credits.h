#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <utility>

#include "proto/path/context.h"

// Credits bound the memory that eager messages take at their receiver. Both sides keep running totals, so an
// update may come late, twice or never.
namespace nccl_ucx::proto::stream {

inline constexpr uint32_t kBytesPerCredit = 4096;

// What an Eager record costs, for that many bytes of a message.
inline uint32_t creditsFor(size_t bytes) {
  return static_cast<uint32_t>(std::max<size_t>(1, (bytes + kBytesPerCredit - 1) / kBytesPerCredit));
}

// What a process lets all its peers have together, beyond the few that each starts with. Any thread may call.
class CreditBudget {
 public:
  explicit CreditBudget(size_t bytes) : free_(static_cast<uint32_t>(bytes / kBytesPerCredit)) {}

  // Returns how many it could spare.
  uint32_t take(uint32_t wanted) {
    uint32_t free = free_;
    while (!free_.compare_exchange_weak(free, free - std::min(free, wanted))) {
    }
    return std::min(free, wanted);
  }
  void giveBack(uint32_t credits) { free_ += credits; }

 private:
  std::atomic<uint32_t> free_;
};

// The sending side's account with one peer.
class SendCredits {
 public:
  explicit SendCredits(uint32_t initial) : initial_(initial), limit_(kFirstCount + initial) {}

  bool spend(uint32_t credits) {
    if (credits > limit_ - spent_) return false;
    spent_ += credits;
    return true;
  }
  void refund(uint32_t credits) { spent_ -= credits; }
  // Returns whether there are more than before.
  bool raiseLimit(uint32_t limit) {
    if (!isBefore(limit_, limit)) return false;
    limit_ = limit;
    requested_ = false;
    return true;
  }
  // True once for each limit, so that a starved sender asks for more only once.
  bool takeTurnToRequest() { return !std::exchange(requested_, true); }
  // If nothing was spent since the last call, gives up all but the initial credits, and returns how many.
  uint32_t takeUnused() {
    const uint32_t free = limit_ - spent_;
    const uint32_t unused = spent_ == spentAtLastLook_ && free > initial_ ? free - initial_ : 0;
    spentAtLastLook_ = spent_ += unused;
    if (unused > 0) requested_ = false;
    return unused;
  }

 private:
  const uint32_t initial_;
  uint32_t limit_;
  uint32_t spent_ = kFirstCount;
  uint32_t spentAtLastLook_ = kFirstCount;
  bool requested_ = false;
};

// The receiving side's account. The window starts small, and grows from the budget when the peer runs out.
class ReceiveWindow {
 public:
  static uint32_t initialFor(size_t eagerWindow) {
    return static_cast<uint32_t>(std::min<size_t>(eagerWindow, 128 << 10) / kBytesPerCredit);
  }

  ReceiveWindow(size_t eagerWindow, CreditBudget& budget, CreditLimit& limit)
      : budget_(budget),
        limit_(limit),
        initial_(initialFor(eagerWindow)),
        largest_(static_cast<uint32_t>(eagerWindow / kBytesPerCredit)) {
    limit = {kFirstCount + initial_, kFirstCount + initial_};
  }
  ReceiveWindow(const ReceiveWindow&) = delete;
  ReceiveWindow& operator=(const ReceiveWindow&) = delete;
  ~ReceiveWindow() { budget_.giveBack(size_ - initial_); }

  uint32_t largest() const { return largest_; }

  void release(uint32_t credits) { limit_.granted += credits; }
  void markAnnounced() { limit_.announced = limit_.granted; }
  bool hasNews() const { return limit_.granted != limit_.announced; }
  // Credits ride on whatever is sent next, and travel alone only when they are many.
  bool isUpdateDue() const { return limit_.granted - limit_.announced >= size_ / 4; }

  // For a peer that has run out.
  void grow() { growUpTo(largest_); }
  // For a peer that sends enough to need updates of their own, which a larger window makes rarer.
  void growModestly() { growUpTo(std::min(largest_, (512 << 10) / kBytesPerCredit)); }
  void shrink(uint32_t returned) {
    const uint32_t borrowed = std::min(returned, size_ - initial_);
    size_ -= borrowed;
    limit_.granted += returned - borrowed;
    budget_.giveBack(borrowed);
  }

 private:
  void growUpTo(uint32_t most) {
    const uint32_t more = size_ < most ? budget_.take(std::min(3 * size_, most - size_)) : 0;
    size_ += more;
    limit_.granted += more;
  }

  CreditBudget& budget_;
  CreditLimit& limit_;
  const uint32_t initial_;
  const uint32_t largest_;
  uint32_t size_ = initial_;
};

}  // namespace nccl_ucx::proto::stream
