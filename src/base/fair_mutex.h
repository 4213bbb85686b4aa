#pragma once

#include <atomic>
#include <mutex>

namespace nccl_ucx {

// A mutex that a polling thread cannot monopolise. With a plain one, the poller takes it again before the
// thread that waits for it has woken.
class FairMutex {
 public:
  void lock() {
    if (waiting_.load(std::memory_order_relaxed) > 0 || !mutex_.try_lock()) waitInLine();
  }
  bool try_lock() { return mutex_.try_lock(); }
  void unlock() { mutex_.unlock(); }

 private:
  [[gnu::noinline]] void waitInLine() {
    ++waiting_;
    const std::lock_guard next(turnstile_);
    mutex_.lock();
    --waiting_;
  }

  std::mutex mutex_;
  std::mutex turnstile_;  // held by the next in line
  std::atomic<int> waiting_ = 0;
};

}  // namespace nccl_ucx
