#pragma once

#include <array>

#include "nccl/common.h"

namespace nccl_ucx::test {

struct LaterRccl {
  bool hasErrorLevel = false;
  ncclDebugLogger_t print = nullptr;   // gets the lines that would be printed, at NVIDIA's levels
  ncclDebugLogger_t logger = nullptr;  // for the plugin
  std::array<char, 1024> lastError{};
};

extern "C" LaterRccl* laterRccl();

}  // namespace nccl_ucx::test
