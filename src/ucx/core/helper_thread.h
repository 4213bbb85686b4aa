#pragma once

#include <atomic>
#include <vector>

#include "base/fair_mutex.h"
#include "base/polling_thread.h"
#include "proto/path/pieces.h"

namespace nccl_ucx::ucx {

class Helper;

// Serves the helpers of one or more workers. It spins while they have work, and otherwise sleeps.
class HelperThread {
 public:
  HelperThread();

  void wake() {
    if (sleeping_ && sleeping_.exchange(false)) wakeup.signal();
  }
  void halt(Clock::time_point deadline) { thread_.halt(deadline); }

  const Wakeup wakeup;
  FairMutex mutex;  // guards the next two, and the helpers' UCT objects
  std::vector<Helper*> helpers;
  proto::Coder coder;

 private:
  Clock::duration step(std::vector<pollfd>& watched);
  bool work();

  std::atomic<bool> sleeping_ = false;
  PollingThread thread_;
};

}  // namespace nccl_ucx::ucx
