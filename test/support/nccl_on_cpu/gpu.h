#pragma once

#include <sys/mman.h>

#include <cstdint>
#include <map>
#include <mutex>
#include <set>
#include <span>
#include <vector>

#include "stream.h"

namespace nccl_ucx::test {

// The pretend GPU's memory, which is host memory, and its streams and events.
class Gpu {
 public:
  static Gpu& instance() {
    static Gpu* gpu = new Gpu;  // NCCL's threads may outlive main
    return *gpu;
  }

  void* allocate(size_t size) {
    void* start = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED) return nullptr;
    const std::lock_guard lock(mutex_);
    blocks_[start] = {static_cast<char*>(start), size};
    return start;
  }

  // Waits for all streams first, as CUDA does; that keeps a FIFO mapped while a kernel spins on it.
  bool release(void* start) {
    synchronize();
    const std::lock_guard lock(mutex_);
    const auto block = blocks_.extract(start);
    return block && munmap(start, block.mapped().size()) == 0;
  }

  // Empty if the address is not the GPU's.
  std::span<char> blockAround(const void* address) {
    const std::lock_guard lock(mutex_);
    const auto block = blocks_.lower_bound(address);
    if (block == blocks_.end() || address >= block->second.data() + block->second.size()) return {};
    return block->second;
  }

  Stream* openStream() {
    const std::lock_guard lock(mutex_);
    return *streams_.insert(Stream::start()).first;
  }

  void closeStream(Stream* stream) {
    const std::lock_guard lock(mutex_);
    streams_.erase(stream);
    stream->close();
  }

  Stream& stream(Stream* handle) {
    constexpr uintptr_t kLastDefaultHandle = 2;
    if (reinterpret_cast<uintptr_t>(handle) > kLastDefaultHandle) return *handle;
    static Stream* byDefault = openStream();
    return *byDefault;
  }

  void synchronize() {
    std::vector<Mark> ends;
    std::unique_lock lock(mutex_);
    ends.reserve(streams_.size());
    for (Stream* stream : streams_) ends.push_back(stream->end());
    lock.unlock();
    for (const Mark& end : ends) await(end);
  }

  void record(Mark* event, Stream* handle) {
    Mark end = stream(handle).end();
    const std::lock_guard lock(mutex_);
    *event = std::move(end);
  }

  Mark recorded(const Mark* event) {
    const std::lock_guard lock(mutex_);
    return *event;
  }

 private:
  std::mutex mutex_;  // guards every event too
  std::map<const void*, std::span<char>, std::greater<>> blocks_;
  std::set<Stream*> streams_;
};

}  // namespace nccl_ucx::test
