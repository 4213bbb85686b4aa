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
  size_t size() const { return size_; }
  bool cuda() const { return cuda_; }

  void write(size_t offset, const void* from, size_t size) const;
  void read(size_t offset, void* to, size_t size) const;

  // Writes the pattern that `seed` stands for. Offsets are multiples of 8.
  void fill(size_t offset, size_t size, uint64_t seed) const;
  // How many bytes differ from that pattern.
  uint64_t countWrong(size_t offset, size_t size, uint64_t seed) const;

 private:
  std::shared_ptr<char> memory_;
  size_t size_;
  bool cuda_;
};

}  // namespace nccl_ucx::cli
