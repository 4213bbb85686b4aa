#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <future>
#include <mutex>
#include <thread>

namespace nccl_ucx::test {

// A place in a stream, which is ready once all work before it has run. Empty if there was none.
using Mark = std::shared_future<void>;

inline bool reached(const Mark& mark) {
  return !mark.valid() || mark.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
}

inline void await(const Mark& mark) {
  if (mark.valid()) mark.wait();
}

// A CUDA stream: a thread with a queue. It must really be asynchronous, since NCCL hands work to its proxy
// only after the launch has returned.
class Stream {
 public:
  static Stream* start() {
    auto* stream = new Stream;
    std::thread([stream] {
      stream->serve();
      delete stream;
    }).detach();
    return stream;
  }

  void push(std::function<void()> work) {
    const std::lock_guard lock(mutex_);
    end_ = queue_.emplace_back(std::move(work)).get_future().share();
    changed_.notify_one();
  }

  Mark end() {
    const std::lock_guard lock(mutex_);
    return end_;
  }

  // The stream finishes its work and then deletes itself.
  void close() {
    const std::lock_guard lock(mutex_);
    closed_ = true;
    changed_.notify_one();
  }

 private:
  Stream() = default;

  void serve() {
    for (;;) {
      std::unique_lock lock(mutex_);
      changed_.wait(lock, [this] { return closed_ || !queue_.empty(); });
      if (queue_.empty()) return;
      auto work = std::move(queue_.front());
      queue_.pop_front();
      lock.unlock();
      work();
    }
  }

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::packaged_task<void()>> queue_;
  Mark end_;
  bool closed_ = false;
};

}  // namespace nccl_ucx::test
