#pragma once

#include <array>
#include <cstdint>
#include <mutex>
#include <set>
#include <vector>

#include "stream.h"

namespace nccl_ucx::test {

// One of the host's pretend GPUs, with its streams. It also serves as its own context and NVML handle.
class Gpu {
 public:
  static constexpr int kCount = 8;

  static Gpu& numbered(int number) {
    static auto* gpus = new std::array<Gpu, kCount>;  // NCCL's threads may outlive main
    return gpus->at(number);
  }

  static Gpu& current() { return numbered(currentNumber); }
  void makeCurrent() const { currentNumber = number(); }

  int number() const { return static_cast<int>(this - &numbered(0)); }

  // Far from the buses of any real device.
  static constexpr int kFirstBus = 0xf0;
  int bus() const { return kFirstBus + number(); }

  Stream* openStream() {
    const std::lock_guard lock(mutex_);
    return *streams_.insert(Stream::start()).first;
  }

  // CUDA lets a thread destroy a stream of any GPU.
  static void closeStream(Stream* stream) {
    for (int number = 0; number < kCount; ++number) {
      Gpu& gpu = numbered(number);
      const std::lock_guard lock(gpu.mutex_);
      gpu.streams_.erase(stream);
    }
    stream->close();
  }

  Stream& stream(Stream* handle) {
    constexpr uintptr_t kLastDefaultHandle = 2;
    if (reinterpret_cast<uintptr_t>(handle) > kLastDefaultHandle) return *handle;
    std::call_once(opensDefault_, [this] { byDefault_ = openStream(); });
    return *byDefault_;
  }

  // Waits for this GPU alone: another's kernel may be waiting for the caller's next launch.
  void synchronize() {
    std::vector<Mark> ends;
    std::unique_lock lock(mutex_);
    ends.reserve(streams_.size());
    for (Stream* stream : streams_) ends.push_back(stream->end());
    lock.unlock();
    for (const Mark& end : ends) await(end);
  }

 private:
  static inline thread_local int currentNumber = 0;

  std::mutex mutex_;
  std::set<Stream*> streams_;
  std::once_flag opensDefault_;
  Stream* byDefault_ = nullptr;
};

class Event {
 public:
  void record(Mark mark) {
    const std::lock_guard lock(mutex_);
    mark_ = std::move(mark);
  }

  Mark recorded() {
    const std::lock_guard lock(mutex_);
    return mark_;
  }

 private:
  std::mutex mutex_;
  Mark mark_;
};

}  // namespace nccl_ucx::test
