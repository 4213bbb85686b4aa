#pragma once

#include <array>

#include "base/connection.h"
#include "gpu/copier.h"
#include "ucx/p2p/ordered_copy.h"

namespace nccl_ucx::ucx::p2p {

// A range that one connection has registered.
struct Memory : Registration {
  struct Keys {
    void* local = nullptr;
    uint64_t remote = 0;
  };

  bool holds(const std::byte* data, size_t length) const {
    const size_t offset = reinterpret_cast<uintptr_t>(data) - address;
    return offset <= size && length <= size - offset;
  }

  // Neither is for memory that only the NIC can reach.
  void read(Bytes bytes, std::byte* target) const {
    if (staging) return staging->copy(bytes, target);
    copyBytes(bytes, target);
  }
  void write(Bytes bytes, std::byte* target) const {
    if (staging) return staging->copy(bytes, target);
    copyInOrder(bytes, target);
  }

  uintptr_t address = 0;
  size_t size = SIZE_MAX;
  bool onlyNicReaches = false;       // GPU memory under GPUDirect
  gpu::Copier* staging = nullptr;    // for GPU memory that the NIC cannot reach
  unsigned transfers = 0;            // requests that `test` has yet to report done
  std::array<Keys, kMaxRails> keys;  // for each of the connection's links
};

}  // namespace nccl_ucx::ucx::p2p
