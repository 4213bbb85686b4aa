#include "base/polling_thread.h"

#include "base/log.h"
#include "base/thread.h"

namespace nccl_ucx {

PollingThread::PollingThread(const char* name, const Wakeup& wakeup, Step step)
    : wakeup_(wakeup), step_(std::move(step)), thread_(startThread(name, [this] { run(); })) {}

PollingThread::~PollingThread() {
  stopping_ = true;
  wakeup_.signal();
  thread_.join();
}

void PollingThread::halt(Clock::time_point deadline) {
  stopping_ = true;
  wakeup_.signal();
  while (!stopped_ && Clock::now() < deadline) std::this_thread::sleep_for(std::chrono::microseconds(200));
}

void PollingThread::run() {
  std::vector<pollfd> watched;
  while (!stopping_) {
    try {
      watched.assign(1, {wakeup_.descriptor(), POLLIN, 0});
      const auto sleep = std::chrono::ceil<std::chrono::milliseconds>(step_(watched));
      poll(watched.data(), watched.size(), std::max(0, static_cast<int>(sleep.count())));
      if (watched[0].revents) wakeup_.clear();
    } catch (const std::exception& error) {
      log::warn("error in a background thread, which keeps running: %s", error.what());
      std::this_thread::sleep_for(std::chrono::milliseconds(100));
    }
  }
  stopped_ = true;
}

}  // namespace nccl_ucx
