#pragma once

#include <string>

#include "base/settings.h"
#include "ucx/device/sysfs.h"

namespace nccl_ucx::ucx {

// The index of the GID that NCCL's variables ask for on a RoCE port. -1 leaves the choice to UCX, which
// prefers RoCE v2 and IPv4 as NCCL does. Warns if the port has no GID that fits.
int chooseGid(const Sysfs& sysfs, const RdmaPort& port, const Settings& settings);

}  // namespace nccl_ucx::ucx
