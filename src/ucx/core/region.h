#pragma once

#include "proto/path/memory.h"
#include "ucx/core/domain.h"

namespace nccl_ucx::ucx {

// A range of memory that an RDMA port has pinned.
class Region {
 public:
  // Throws, with the address, size and kind, if the port cannot reach the memory. The domain must outlive
  // this.
  Region(Domain& domain, const MemoryRange& range);

  // On verbs the remote key is a plain number, which a peer can use as it is.
  const proto::Keys& keys() const { return keys_; }

 private:
  struct Deregister {
    uct_md_h domain;
    void operator()(uct_mem_h memory) const { uct_md_mem_dereg(domain, memory); }
  };

  std::unique_ptr<void, Deregister> handle_;
  proto::Keys keys_;
};

// "cannot register 4096 bytes of GPU memory at 0x7f... on mlx5_0:1"
std::string cannotRegister(const MemoryRange& range, const char* kind, const Device& device);

}  // namespace nccl_ucx::ucx
