#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <future>
#include <thread>

namespace nccl_ucx::test {

// A thread that runs steps in order.
class HipStream {
 public:
  HipStream() = default;
  HipStream(const HipStream&) = delete;
  HipStream& operator=(const HipStream&) = delete;
  ~HipStream() {
    push([this] { ended_ = true; });
    thread_.join();
  }

  std::shared_future<void> push(std::function<void()> step) {
    const std::lock_guard lock(mutex_);
    wake_.notify_one();
    return steps_.emplace_back(std::move(step)).get_future();
  }

 private:
  void serve() {
    while (!ended_) {
      std::unique_lock lock(mutex_);
      wake_.wait(lock, [this] { return !steps_.empty(); });
      std::packaged_task<void()> step = std::move(steps_.front());
      steps_.pop_front();
      lock.unlock();
      step();
    }
  }

  std::mutex mutex_;
  std::condition_variable wake_;
  std::deque<std::packaged_task<void()>> steps_;
  bool ended_ = false;
  std::thread thread_{&HipStream::serve, this};
};

}  // namespace nccl_ucx::test
