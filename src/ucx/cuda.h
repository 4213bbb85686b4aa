#pragma once

// The CUDA driver, if this build and this machine have one. Never used on the data path.
namespace nccl_ucx::ucx::cuda {

enum class MemoryKind { Unknown, Host, Device, Managed };

// Unknown without a driver.
MemoryKind kindOf(const void* address);

// The calling thread's context, or null.
void* currentContext();

// Makes a context current for a scope; does nothing with null.
class ScopedContext {
 public:
  explicit ScopedContext(void* context);
  ScopedContext(const ScopedContext&) = delete;
  ScopedContext& operator=(const ScopedContext&) = delete;
  ~ScopedContext();

 private:
  bool pushed_ = false;
};

}  // namespace nccl_ucx::ucx::cuda
