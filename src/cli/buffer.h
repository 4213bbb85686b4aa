#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

namespace nccl_ucx::cli {

// Loads the CUDA driver and makes a GPU current, as NCCL does before it calls a plugin. Throws with the
// cause.
void useGpu(int ordinal);

// Page-aligned host memory, or memory on the current GPU.
class Buffer {
 public:
  Buffer(size_t size, bool cuda);

  char* data() const { return memory_.get(); }
  bool cuda() const { return cuda_; }

  // Writes the pattern that `seed` stands for. Offsets are multiples of 8.
  void fill(size_t offset, size_t size, uint64_t seed) const;
  // How many bytes differ from that pattern.
  uint64_t countWrong(size_t offset, size_t size, uint64_t seed) const;

 private:
  std::shared_ptr<char> memory_;
  bool cuda_;
};

}  // namespace nccl_ucx::cli
