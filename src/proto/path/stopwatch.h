#pragma once

#include <utility>

#include "base/clock.h"

namespace nccl_ucx::proto {

// Adds up the time in which anybody holds it. Only the first to come and the last to go read the clock. A
// coarse clock makes most short spans 0 and a few too long, which is right on average.
class Stopwatch {
 public:
  // One that is off is held for ever, and so never reads the clock.
  Stopwatch(const TimeSource& time, bool isOn) : time_(time), holders_(isOn ? 0 : 1) {}

  void hold() {
    if (holders_++ == 0) start();
  }
  void release() {
    if (--holders_ == 0) stop();
  }
  // The time since the last call.
  Clock::duration take() {
    if (holders_ > 0) {
      const Clock::time_point now = time_.coarseNow();
      total_ += now - std::exchange(since_, now);
    }
    return std::exchange(total_, {});
  }

 private:
  [[gnu::noinline]] void start() { since_ = time_.coarseNow(); }
  [[gnu::noinline]] void stop() { total_ += time_.coarseNow() - since_; }

  const TimeSource& time_;
  unsigned holders_;
  Clock::time_point since_;
  Clock::duration total_{};
};

}  // namespace nccl_ucx::proto
