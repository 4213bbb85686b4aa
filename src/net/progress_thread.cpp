#include "net/progress_thread.h"

namespace nccl_ucx::net {
namespace {

// A worker that nobody has polled for this long is ours to progress.
constexpr std::chrono::milliseconds kIdleTime{2};
// To wake later than this is more than the scheduler's usual delay.
constexpr std::chrono::milliseconds kPause{10};
constexpr std::chrono::milliseconds kWatchTime{300};

}  // namespace

Clock::duration ProgressThread::step(std::vector<pollfd>& watched) {
  if (const Clock::time_point now = Clock::now(); now - due_ >= kPause)
    worker_.counters().countPause(due_, now);
  Clock::duration sleep = serve(watched);
  // A quota's period is as long as a tick, so a thread that slept from tick to tick would not see its pauses.
  if (Clock::now() - lastActive_ < kWatchTime) sleep = std::min<Clock::duration>(sleep, kPause);
  due_ = Clock::now() + sleep;
  return sleep;
}

Clock::duration ProgressThread::serve(std::vector<pollfd>& watched) {
  ++steps_;
  if (worker_.isExiting() && (isReadyForExit_ || worker_.isReadyForExit())) {
    isReadyForExit_ = true;
    return proto::kTick;
  }
  worker_.runTasks();
  const Clock::time_point now = Clock::now();
  if (now >= nextTick_) {
    nextTick_ = now + proto::kTick;
    worker_.tick();
  }
  if (worker_.wasPolled()) lastActive_ = now;
  if (now - lastActive_ < kIdleTime) return kIdleTime;
  using enum ucx::Worker::Due;
  const ucx::Worker::Due due = worker_.serveIdle(watched);
  return due == Now ? Clock::duration() : due == Soon ? kIdleTime : nextTick_ - now;
}

void ProgressThread::awaitDelivery() const {
  proto::RunClock clock(Clock::now());
  proto::Duration lastStep{};
  for (uint64_t seen = 0; !isReadyForExit_ && clock.now() - lastStep < proto::kGrace;
       clock.advance(Clock::now())) {
    if (const uint64_t steps = steps_; std::exchange(seen, steps) != steps) lastStep = clock.now();
    std::this_thread::sleep_for(std::chrono::microseconds(200));
  }
}

}  // namespace nccl_ucx::net
