#pragma once

#include <memory>
#include <vector>

#include "ucx/context.h"

namespace nccl_ucx::ucx {

// A range of memory registered with UCX.
class Region {
 public:
  static constexpr size_t kMaxKeySize = 200;

  // Throws, with the address, size and kind, if the device cannot reach the memory.
  Region(std::shared_ptr<Context> context, uint32_t number, void* address, size_t size, bool onGpu);
  ~Region();

  ucp_mem_h get() const { return handle_.get(); }
  uint32_t number() const { return number_; }
  bool onGpu() const { return onGpu_; }
  Bytes packedKey() const { return packedKey_; }
  bool holds(const std::byte* data, size_t size) const {
    const size_t offset = reinterpret_cast<uintptr_t>(data) - reinterpret_cast<uintptr_t>(address_);
    return offset <= size_ && size <= size_ - offset;
  }

 private:
  struct Unmapper {
    ucp_context_h context;
    void operator()(ucp_mem_h memory) const { ucp_mem_unmap(context, memory); }
  };

  const std::shared_ptr<Context> context_;
  const uint32_t number_;
  void* const address_;
  const size_t size_;
  const bool onGpu_;
  std::unique_ptr<ucp_mem, Unmapper> handle_;
  std::vector<std::byte> packedKey_;
};

// Tells UCX what a buffer is, so that it never asks CUDA. No region means host memory.
inline void describeMemory(ucp_request_param_t& params, const Region* region) {
  params.op_attr_mask |= UCP_OP_ATTR_FIELD_MEMORY_TYPE;
  params.memory_type = region && region->onGpu() ? UCS_MEMORY_TYPE_CUDA : UCS_MEMORY_TYPE_HOST;
  if (!region) return;
  params.op_attr_mask |= UCP_OP_ATTR_FIELD_MEMH;
  params.memh = region->get();
}

}  // namespace nccl_ucx::ucx
