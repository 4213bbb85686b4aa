#include "net/progress_thread.h"

namespace nccl_ucx::net {
namespace {

// A worker that nobody has polled for this long is ours to progress.
constexpr std::chrono::milliseconds kIdleTime{2};
constexpr std::chrono::milliseconds kWorkerTick{100};

}  // namespace

Clock::duration ProgressThread::step(std::vector<pollfd>& watched) {
  worker_.runTasks();
  const Clock::time_point now = Clock::now();
  if (now >= nextTick_) {
    nextTick_ = now + kWorkerTick;
    worker_.tick();
  }
  if (const uint32_t activity = worker_.activity(); std::exchange(activity_, activity) != activity)
    lastActive_ = now;
  if (now - lastActive_ < kIdleTime) return kIdleTime;
  return worker_.serveIdle(watched) ? nextTick_ - now : Clock::duration::zero();
}

}  // namespace nccl_ucx::net
