#pragma once

#include "base/bytes.h"

namespace nccl_ucx::gpu {

// Copies between host and GPU memory, for NCCL_NET_UCX_GPU_MEMORY=staged. Any one thread may call at a time.
class Copier {
 public:
  virtual ~Copier() = default;
  // Returns once the copy is done. Throws if it fails.
  virtual void copy(Bytes from, std::byte* to) = 0;
};

}  // namespace nccl_ucx::gpu
