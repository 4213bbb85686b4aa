#pragma once

#include <array>

#include "base/connection.h"

namespace nccl_ucx::proto {

// What one port needs to reach some memory.
struct Keys {
  void* local = nullptr;
  uint64_t remote = 0;
};

// A range that one connection has registered.
struct Memory : Registration {
  bool holds(const std::byte* data, size_t length) const {
    const size_t offset = reinterpret_cast<uintptr_t>(data) - address;
    return offset <= size && length <= size - offset;
  }

  uintptr_t address = 0;
  size_t size = SIZE_MAX;
  bool onlyNicReaches = false;       // GPU memory under GPUDirect
  unsigned transfers = 0;            // requests that `test` has yet to report done
  std::array<Keys, kMaxRails> keys;  // for each of the connection's links
};

}  // namespace nccl_ucx::proto
