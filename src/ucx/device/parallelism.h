#pragma once

#include <string>

#include "oob/peer_info.h"
#include "ucx/config/device.h"

namespace nccl_ucx::ucx {

inline constexpr int kMaxHelperThreads = 16;

// From NCCL's variables, with NCCL's own defaults and limits.
oob::Width widthFor(const Device& device, const Settings& settings, const std::string& sysfs = "/sys");

}  // namespace nccl_ucx::ucx
