#pragma once

#include <string>

#include "ucx/config/device.h"

namespace nccl_ucx::ucx {

inline constexpr int kMaxHelperThreads = 16;

// What a connection's large messages are striped over on one port.
struct Parallelism {
  unsigned paths = 0;    // 0 if one path carries them all
  unsigned threads = 0;  // helper threads, which only TCP has
};

// From NCCL's variables, with NCCL's own defaults and limits.
Parallelism parallelismFor(const Device& device, const Settings& settings, const std::string& sysfs = "/sys");

}  // namespace nccl_ucx::ucx
