#pragma once

#include <vector>

#include "base/settings.h"
#include "link/interfaces.h"
#include "ucx/devices.h"
#include "ucx/probe.h"
#include "ucx/sysfs.h"

namespace nccl_ucx::ucx {

// All that the choice learns of the machine, so that tests can make one up.
struct Machine {
  const Probe& ucx;
  Sysfs sysfs;
  std::vector<link::Interface> interfaces;
};

// Logs why each device is kept or dropped. Throws, naming the causes, if none is kept.
std::vector<Device> chooseDevices(const Machine& machine, const Settings& settings,
                                  const Environment& environment);

}  // namespace nccl_ucx::ucx
