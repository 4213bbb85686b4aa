#pragma once

#include <poll.h>

#include <atomic>
#include <functional>
#include <thread>
#include <vector>

#include "base/clock.h"
#include "base/wakeup.h"

namespace nccl_ucx {

// A background thread that runs one step after another, and sleeps in poll() between them.
class PollingThread {
 public:
  // A step adds the descriptors to watch, and returns how long the thread may sleep.
  using Step = std::function<Clock::duration(std::vector<pollfd>& watched)>;

  // The wakeup must outlive this. A step that throws is logged, and tried again.
  PollingThread(const char* name, const Wakeup& wakeup, Step step);
  ~PollingThread();

  // Stops the thread without joining it. For process exit, where the caller may be a signal handler that
  // holds a lock which the thread needs.
  void halt(Clock::time_point deadline);

 private:
  void run();

  const Wakeup& wakeup_;
  const Step step_;
  std::atomic<bool> stopping_ = false;
  std::atomic<bool> stopped_ = false;
  std::thread thread_;
};

}  // namespace nccl_ucx
