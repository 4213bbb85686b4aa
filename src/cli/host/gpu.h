#pragma once

#include <cstddef>
#include <memory>

#include "cli/host/vendor.h"

namespace nccl_ucx::cli {

// One GPU, through its vendor's library. Each call throws with the cause, and a copy is done when it returns.
class Gpu {
 public:
  // Loads the library and makes the GPU current, as NCCL does before it calls a plugin.
  static std::unique_ptr<Gpu> open(const Vendor& vendor, int ordinal);
  virtual ~Gpu() = default;

  virtual std::shared_ptr<char> allocate(size_t size) const = 0;
  virtual void write(void* to, const void* from, size_t size) const = 0;
  virtual void read(void* to, const void* from, size_t size) const = 0;
};

}  // namespace nccl_ucx::cli
