#include "ucx/core/helper_thread.h"

#include "ucx/core/helper.h"

namespace nccl_ucx::ucx {
namespace {

// Waking costs more than the gaps between the messages of a stream.
constexpr std::chrono::microseconds kHelperSpinTime{100};
// A step ends now and then, so that the thread sees whether it is to stop.
constexpr std::chrono::milliseconds kLongestStep{20};

}  // namespace

HelperThread::HelperThread()
    : thread_("nccl-ucx-tcp", wakeup, [this](std::vector<pollfd>& watched) { return step(watched); }) {}

bool HelperThread::work() {
  const std::lock_guard lock(mutex);
  bool worked = false;
  for (Helper* helper : helpers) worked |= helper->work();
  return worked;
}

Clock::duration HelperThread::step(std::vector<pollfd>& watched) {
  sleeping_ = false;
  const Clock::time_point start = Clock::now();
  for (Clock::time_point lastWork = start, now = start; now - lastWork < kHelperSpinTime;
       now = Clock::now()) {
    if (now - start > kLongestStep) return {};
    if (work()) {
      lastWork = Clock::now();
    } else {
      std::this_thread::yield();
    }
  }
  sleeping_ = true;
  std::unique_lock lock(mutex);
  const bool idle = std::ranges::all_of(helpers, [&](Helper* helper) { return helper->armThread(watched); });
  lock.unlock();
  return work() || !idle ? Clock::duration() : std::chrono::minutes(1);
}

}  // namespace nccl_ucx::ucx
