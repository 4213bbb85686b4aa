#pragma once

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <mutex>

namespace nccl_ucx {

// A mutex that a polling thread cannot monopolise. With a plain one, the poller takes it again before the
// thread that waits for it has woken.
//
// Every call on the data path takes it, so it is a bare futex: pthread's lock and unlock cost 60
// instructions.
class FairMutex {
 public:
  void lock() {
    if (waiting_.load(std::memory_order_relaxed) > 0 || !try_lock()) waitInLine();
  }
  bool try_lock() {
    State expected = State::Free;
    return state_.compare_exchange_strong(expected, State::Held, std::memory_order_acquire);
  }
  void unlock() {
    if (state_.exchange(State::Free, std::memory_order_release) == State::Awaited) wakeNext();
  }

 private:
  enum class State : int { Free, Held, Awaited };

  [[gnu::noinline]] void waitInLine() {
    ++waiting_;
    const std::lock_guard next(turnstile_);
    while (state_.exchange(State::Awaited, std::memory_order_acquire) != State::Free)
      syscall(SYS_futex, &state_, FUTEX_WAIT_PRIVATE, State::Awaited, nullptr);
    // Only the next in line ever sleeps on the futex, so nobody needs waking yet.
    state_.store(State::Held, std::memory_order_relaxed);
    --waiting_;
  }
  [[gnu::noinline]] void wakeNext() { syscall(SYS_futex, &state_, FUTEX_WAKE_PRIVATE, 1); }

  std::atomic<State> state_ = State::Free;
  std::atomic<int> waiting_ = 0;
  std::mutex turnstile_;  // held by the next in line
};

}  // namespace nccl_ucx
