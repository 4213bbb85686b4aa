#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "cli/host/gpu.h"

namespace nccl_ucx::cli {

// Memory on a GPU, or with none, page-aligned host memory.
class Buffer {
 public:
  Buffer(size_t size, const Gpu* gpu);

  char* data() const { return memory_.get(); }
  size_t size() const { return size_; }

  void write(size_t offset, const void* from, size_t size) const;
  void read(size_t offset, void* to, size_t size) const;

  // Writes the pattern that `seed` stands for. Offsets are multiples of 8.
  void fill(size_t offset, size_t size, uint64_t seed) const;
  // How many bytes differ from that pattern.
  uint64_t countWrong(size_t offset, size_t size, uint64_t seed) const;

 private:
  std::shared_ptr<char> memory_;
  size_t size_;
  const Gpu* gpu_;
};

}  // namespace nccl_ucx::cli
