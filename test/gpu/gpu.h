// The GPU as the tests use it: through the HIP in PLUGIN_TEST_ROCM_RUNTIME, the stand-in CUDA driver in
// PLUGIN_TEST_CUDA_DRIVER, or else the machine's own CUDA driver.
#pragma once

#include <cstdint>
#include <vector>

#include "support/buffer.h"
#include "support/cuda_driver/stand_in.h"

namespace nccl_ucx::test {

// Loads the driver and makes the first GPU's context current, as NCCL has before it loads a plugin.
void startGpu();
// Null on a real driver.
StandIn* standIn();
// The error that HIP holds for this thread, which an application would take for its own.
int takeHipError();

enum class Kind : uint8_t { Host, Device, Managed };

// What NCCL tells the plugin.
int pointerType(Kind kind);

// Memory of any kind, which the tests reach only by copying.
class Memory {
 public:
  Memory(Kind kind, size_t size);
  ~Memory();
  Memory(const Memory&) = delete;
  Memory& operator=(const Memory&) = delete;

  Kind kind() const { return kind_; }
  size_t size() const { return size_; }
  std::byte* at(size_t offset) const { return data_ + offset; }

  // As NCCL does it, for memory of whole pages. -1 if the driver cannot.
  int exportDmaBuf() const;

  std::vector<std::byte> read(size_t offset, size_t size) const;
  void writePattern(size_t offset, size_t size, uint64_t seed);
  void writeCanary(size_t offset, size_t size);
  void checkPattern(size_t offset, size_t size, uint64_t seed, Where where = {}) const;
  void checkCanary(size_t offset, size_t size, Where where = {}) const;

 private:
  void copy(void* to, const void* from, size_t size) const;

  Kind kind_;
  size_t size_;
  std::byte* data_ = nullptr;
};

}  // namespace nccl_ucx::test
