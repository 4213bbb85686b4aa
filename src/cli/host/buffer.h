#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "cli/host/gpu.h"
#include "cli/host/payload.h"

namespace nccl_ucx::cli {

// Memory on a GPU, or with none, page-aligned host memory.
class Buffer {
 public:
  Buffer(size_t size, const Gpu* gpu, const Contents& contents);

  char* data() const { return memory_.get(); }
  size_t size() const { return size_; }

  void write(size_t offset, const void* from, size_t size) const;
  void read(size_t offset, void* to, size_t size) const;

  // Writes the message that `seed` stands for.
  void fill(size_t offset, size_t size, uint64_t seed) const;
  // How many bytes differ from that message.
  uint64_t countWrong(size_t offset, size_t size, uint64_t seed) const;

 private:
  std::shared_ptr<char> memory_;
  size_t size_;
  const Gpu* gpu_;
  const Contents* contents_;
};

}  // namespace nccl_ucx::cli
