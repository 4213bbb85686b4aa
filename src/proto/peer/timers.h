#pragma once

#include <algorithm>
#include <chrono>
#include <utility>

#include "base/clock.h"

// Every time that liveness, closing and failover go by, but for the peer timeout, which is a setting.
// docs/dev/design.md gives the model.
namespace nccl_ucx::proto {

using Duration = Clock::duration;

// How often timers run, and acknowledgements are sent.
inline constexpr std::chrono::milliseconds kTick{100};
// An answer that is this late is worth a question.
inline constexpr std::chrono::milliseconds kSuspicion{300};
// An answer that is this late is not waited for. It keeps an abort under two seconds.
inline constexpr std::chrono::milliseconds kGrace{1400};
// A job that has waited this long for a peer's host or process is told so.
inline constexpr std::chrono::seconds kWarning{10};

// Failover: how long a link must work before traffic returns to it, and how long its flaps are remembered.
inline constexpr std::chrono::seconds kHoldDown{2};
inline constexpr std::chrono::seconds kFlapMemory{120};

// The two that depend on how far away a peer is.
struct Patience {
  Duration suspicion() const { return kSuspicion + 2 * roundTrip; }
  Duration grace() const { return kGrace + 4 * roundTrip; }

  Duration roundTrip{};
};

// The time for which its thread has been running, and so could have heard from a peer. Every deadline uses
// it, and there is no other allowance for our own pauses.
class RunClock {
 public:
  explicit RunClock(Clock::time_point start) : last_(start) {}

  // Returns by how much.
  Duration advance(Clock::time_point real) {
    const Duration step = std::min<Duration>(real - std::exchange(last_, real), 2 * kTick);
    now_ += step;
    return step;
  }
  Duration now() const { return now_; }

 private:
  Clock::time_point last_;
  Duration now_{};
};

inline long secondsOf(Duration time) {
  return static_cast<long>(std::chrono::floor<std::chrono::seconds>(time).count());
}

}  // namespace nccl_ucx::proto
