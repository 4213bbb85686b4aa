#pragma once

#include <string>
#include <vector>

#include "base/settings.h"
#include "ucx/config/device.h"

namespace nccl_ucx::ucx {

// Gives each RDMA device its name for NCCL. `ncclsPorts` are those of NCCL's IB transport, in its order.
//
// NCCL 2.29.7 to 2.30.7 put those ports into the topology for GIN and RMA, and merge ours into them by name.
// The merged device has NCCL's GPU access and our index. So a device shares the name only if both agree.
void nameForTopology(std::vector<Device>& devices, const std::vector<std::string>& ncclsPorts,
                     const Settings& settings);

}  // namespace nccl_ucx::ucx
