#include "cli/host/buffer.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstring>
#include <vector>

#include "base/status.h"
#include "base/text.h"

namespace nccl_ucx::cli {
namespace {

// No two words of a message are equal, and no two seeds start alike, so a misplaced or stale byte shows.
constexpr uint64_t kWordStep = 0x9e3779b97f4a7c15;

uint64_t firstWord(uint64_t seed) {
  const uint64_t mixed = (seed + 1) * 0xbf58476d1ce4e5b9;
  return mixed ^ (mixed >> 31);
}

void writePattern(char* data, size_t size, uint64_t word) {
  for (; size >= sizeof word; data += sizeof word, size -= sizeof word, word += kWordStep) {
    std::memcpy(data, &word, sizeof word);
  }
  std::memcpy(data, &word, size);
}

uint64_t comparePattern(const char* data, size_t size, uint64_t word) {
  char expected[4096];
  uint64_t wrong = 0;
  for (size_t done = 0; done < size; done += sizeof expected) {
    const size_t length = std::min(sizeof expected, size - done);
    writePattern(expected, length, word + done / sizeof word * kWordStep);
    if (std::memcmp(data + done, expected, length) == 0) continue;
    for (size_t i = 0; i < length; ++i) wrong += data[done + i] != expected[i];
  }
  return wrong;
}

}  // namespace

Buffer::Buffer(size_t size, const Gpu* gpu) : size_(size), gpu_(gpu) {
  if (size == 0) return;
  if (gpu) {
    memory_ = gpu->allocate(size);
    return;
  }
  // Populated, so that no page fault is timed.
  void* memory =
      mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
  if (memory == MAP_FAILED) throw systemError(formatted("cannot allocate %zu bytes", size));
  memory_.reset(static_cast<char*>(memory), [size](char* start) { munmap(start, size); });
}

void Buffer::write(size_t offset, const void* from, size_t size) const {
  if (gpu_) {
    gpu_->write(data() + offset, from, size);
  } else {
    std::memcpy(data() + offset, from, size);
  }
}

void Buffer::read(size_t offset, void* to, size_t size) const {
  if (gpu_) {
    gpu_->read(to, data() + offset, size);
  } else {
    std::memcpy(to, data() + offset, size);
  }
}

void Buffer::fill(size_t offset, size_t size, uint64_t seed) const {
  if (size == 0) return;
  if (!gpu_) return writePattern(data() + offset, size, firstWord(seed));
  std::vector<char> copy(size);
  writePattern(copy.data(), size, firstWord(seed));
  write(offset, copy.data(), size);
}

uint64_t Buffer::countWrong(size_t offset, size_t size, uint64_t seed) const {
  if (size == 0) return 0;
  if (!gpu_) return comparePattern(data() + offset, size, firstWord(seed));
  std::vector<char> copy(size);
  read(offset, copy.data(), size);
  return comparePattern(copy.data(), size, firstWord(seed));
}

}  // namespace nccl_ucx::cli
