// Device memory, which is host memory.
#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <map>
#include <mutex>
#include <optional>

#include "gpu.h"

namespace nccl_ucx::test {

// What a cuMem handle stands for. It is a file, so that it can be mapped twice, and by another process.
struct Segment {
  struct Properties {  // CUmemAllocationProp
    int pinned = 1;
    int handleTypes = 1;
    int locationKind = 1;
    int location = Gpu::current().number();
    std::array<char, 16> rest{};
  };

  int file;
  Properties properties;
  std::atomic<int> references = 1;  // handles and mappings

  void release() {
    if (--references > 0) return;
    close(file);
    delete this;
  }
};

// One allocation, or one mapping of a segment.
struct Block {
  char* start;
  size_t size;
  int gpu;
  Segment* segment;
};

class Memory {
 public:
  static Memory& instance() {
    static auto* memory = new Memory;  // NCCL's threads may outlive main
    return *memory;
  }

  void* allocate(size_t size) {
    void* start = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED) return nullptr;
    add({static_cast<char*>(start), size, Gpu::current().number(), nullptr});
    return start;
  }

  bool free(void* start) {
    const std::optional<Block> block = take(start);
    return block && munmap(start, block->size) == 0;
  }

  // Addresses that fault until a segment is mapped there. With `start`, in place of what was there.
  static void* reserve(size_t size, void* start = nullptr) {
    const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | (start ? MAP_FIXED : 0);
    start = mmap(start, size, PROT_NONE, flags, -1, 0);
    return start == MAP_FAILED ? nullptr : start;
  }

  bool map(char* start, size_t size, Segment* segment, off_t offset) {
    if (mmap(start, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, segment->file, offset) != start) {
      return false;
    }
    ++segment->references;
    add({start, size, segment->properties.location, segment});
    return true;
  }

  // The range may hold several mappings.
  bool unmap(char* start, size_t size) {
    for (char* at = start; at < start + size;) {
      const std::optional<Block> block = take(at);
      if (!block || !block->segment) return false;
      reserve(block->size, at);
      block->segment->release();
      at += block->size;
    }
    return true;
  }

  std::optional<Block> blockAround(const void* address) {
    const std::lock_guard lock(mutex_);
    const auto block = blocks_.lower_bound(address);
    if (block == blocks_.end() || address >= block->second.start + block->second.size) return std::nullopt;
    return block->second;
  }

 private:
  void add(const Block& block) {
    const std::lock_guard lock(mutex_);
    blocks_[block.start] = block;
  }

  std::optional<Block> take(const void* start) {
    const std::lock_guard lock(mutex_);
    const auto block = blocks_.extract(start);
    return block ? std::optional(block.mapped()) : std::nullopt;
  }

  std::mutex mutex_;
  std::map<const void*, Block, std::greater<>> blocks_;
};

}  // namespace nccl_ucx::test
