#pragma once

#include <vector>

#include "base/settings.h"
#include "oob/interfaces.h"
#include "ucx/device/devices.h"
#include "ucx/device/probe.h"
#include "ucx/device/sysfs.h"

namespace nccl_ucx::ucx {

// All that the choice learns of the machine, so that tests can make one up.
struct Machine {
  const Probe& ucx;
  Sysfs sysfs;
  std::vector<oob::Interface> interfaces;
  bool routesBySource = false;
};

// Logs why each device is kept or dropped. Throws, naming the causes, if none is kept.
std::vector<Device> chooseDevices(const Machine& machine, const Settings& settings,
                                  const Environment& environment);

}  // namespace nccl_ucx::ucx
