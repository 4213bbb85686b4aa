#pragma once

#include <sys/mman.h>

#include <cstddef>
#include <cstdint>

#include "base/headroom.h"
#include "base/status.h"

namespace nccl_ucx {

// Whole pages of zeros, each of which costs memory only once it is touched.
class Mapping {
 public:
  // Throws "WHAT: ERROR" unless it leaves UCX some room.
  Mapping(size_t size, const char* what) : size_(size) {
    requireAddressSpace(size + (2 << 20), what);
    data_ = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (data_ == MAP_FAILED) throw systemError(what);
    madvise(data_, size, MADV_NOHUGEPAGE);  // or one byte could cost 2 MiB
  }
  Mapping(const Mapping&) = delete;
  Mapping& operator=(const Mapping&) = delete;
  ~Mapping() { munmap(data_, size_); }

  std::byte* data() const { return static_cast<std::byte*>(data_); }
  size_t size() const { return size_; }
  bool holds(const void* address) const {
    return reinterpret_cast<uintptr_t>(address) - reinterpret_cast<uintptr_t>(data_) < size_;
  }
  // Gives the pages back to the system.
  void discard() const { madvise(data_, size_, MADV_DONTNEED); }

 private:
  const size_t size_;
  void* data_;
};

}  // namespace nccl_ucx
