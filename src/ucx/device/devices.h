#pragma once

#include <vector>

#include "base/settings.h"
#include "ucx/config/device.h"

namespace nccl_ucx::ucx {

// The devices to offer NCCL, in its order. Throws, naming the cause, if there is none.
std::vector<Device> discoverDevices(const Settings& settings, const Environment& environment);

}  // namespace nccl_ucx::ucx
