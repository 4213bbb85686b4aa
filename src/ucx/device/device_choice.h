#pragma once

#include <vector>

#include "base/settings.h"
#include "ucx/device/devices.h"
#include "ucx/device/machine.h"

namespace nccl_ucx::ucx {

// Logs why each device is kept or dropped. Throws, naming the causes, if none is kept.
std::vector<Device> chooseDevices(const Machine& machine, const Settings& settings,
                                  const Environment& environment);

}  // namespace nccl_ucx::ucx
