#pragma once

#include <vector>

#include "base/settings.h"
#include "ucx/config/device.h"
#include "ucx/config/variables.h"
#include "ucx/device/machine.h"

// Warnings of hardware that the user expects to be in use, and that is not.
namespace nccl_ucx::ucx {

// For what NCCL_IB_HCA and NCCL_SOCKET_IFNAME name, but is missing or down.
void warnOfNamedPorts(const std::vector<RdmaPort>& ports, const Settings& settings);
void warnOfNamedInterfaces(const Machine& machine, const Settings& settings);
// The same for UCX_NET_DEVICES.
void warnOfListedDevices(const AllowList& list, const Machine& machine, const std::vector<RdmaPort>& ports,
                         const std::vector<Device>& kept, const Settings& settings);

// For EFA and Slingshot, which need another plugin to reach their speed.
void warnOfOtherFabrics(const Sysfs& sysfs, const std::vector<RdmaPort>& ports,
                        const std::vector<Device>& kept, const Settings& settings);

}  // namespace nccl_ucx::ucx
