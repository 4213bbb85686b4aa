#pragma once

#include <vector>

#include "oob/interfaces.h"
#include "ucx/device/probe.h"
#include "ucx/device/sysfs.h"

namespace nccl_ucx::ucx {

// All that the choice of devices learns of the machine, so that tests can make one up.
struct Machine {
  const Probe& ucx;
  Sysfs sysfs;
  std::vector<oob::Interface> interfaces;
  bool routesBySource = false;
};

}  // namespace nccl_ucx::ucx
