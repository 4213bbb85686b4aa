#pragma once

#include "base/polling_thread.h"
#include "ucx/worker.h"

namespace nccl_ucx::net {

// Runs one worker's tasks and ticks, and progresses it while NCCL is not polling: NCCL goes silent once its
// own request is done, while the peer may still need this side.
class ProgressThread {
 public:
  explicit ProgressThread(ucx::Worker& worker)
      : worker_(worker),
        thread_("nccl-ucx", worker.wakeup(), [this](std::vector<pollfd>& watched) { return step(watched); }) {
  }

  // For process exit, after Worker::beginExit: waits until the worker is ready for it, or is stuck. It takes
  // no lock, since the caller may be a signal handler that holds one.
  void awaitDelivery() const;
  void halt(Clock::time_point deadline) { thread_.halt(deadline); }

 private:
  Clock::duration step(std::vector<pollfd>& watched);
  Clock::duration serve(std::vector<pollfd>& watched);

  ucx::Worker& worker_;
  Clock::time_point lastActive_;
  Clock::time_point nextTick_;
  Clock::time_point due_ = Clock::now();
  std::atomic<uint64_t> steps_ = 0;
  std::atomic<bool> isReadyForExit_ = false;
  PollingThread thread_;
};

}  // namespace nccl_ucx::net
