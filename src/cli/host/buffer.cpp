#include "cli/host/buffer.h"

#include <sys/mman.h>

#include <cstring>
#include <vector>

#include "base/status.h"
#include "base/text.h"

namespace nccl_ucx::cli {

Buffer::Buffer(size_t size, const Gpu* gpu, const Contents& contents)
    : size_(size), gpu_(gpu), contents_(&contents) {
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
  if (!gpu_) return contents_->write(seed, 0, std::as_writable_bytes(std::span(data() + offset, size)));
  std::vector<std::byte> copy(size);
  contents_->write(seed, 0, copy);
  write(offset, copy.data(), size);
}

uint64_t Buffer::countWrong(size_t offset, size_t size, uint64_t seed) const {
  if (size == 0) return 0;
  if (!gpu_) return contents_->countWrong(seed, std::as_bytes(std::span(data() + offset, size)));
  std::vector<std::byte> copy(size);
  read(offset, copy.data(), size);
  return contents_->countWrong(seed, copy);
}

}  // namespace nccl_ucx::cli
