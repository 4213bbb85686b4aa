#pragma once

#include <chrono>
#include <cstdint>
#include <ctime>

namespace nccl_ucx {

using Clock = std::chrono::steady_clock;

inline uint64_t microsecondsOf(Clock::duration time) {
  return std::chrono::round<std::chrono::microseconds>(time).count();
}

// The clock, for code that also runs in a simulation's time.
class TimeSource {
 public:
  virtual ~TimeSource() = default;

  virtual Clock::time_point now() const { return Clock::now(); }
  // The same to within a few milliseconds, and cheap enough for the data path.
  virtual Clock::time_point coarseNow() const {
    timespec time;
    clock_gettime(CLOCK_MONOTONIC_COARSE, &time);
    return Clock::time_point(std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec));
  }
};

}  // namespace nccl_ucx
