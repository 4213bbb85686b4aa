#pragma once

#include <optional>
#include <vector>

#include "ucx/config/device.h"

// The port that a lone NIC's traffic moves to under failover.
namespace nccl_ucx::ucx {

// Whether `other` can carry all that `port` does, GPU memory too.
bool canStandBy(const Device& port, const Device& other);
// The nearest such port on the PCI tree. Hosts that are built alike choose alike.
std::optional<int> standbyFor(const std::vector<Device>& devices, int port);
// Says for each port what failover can do for it.
void reportFailover(const std::vector<Device>& devices);

}  // namespace nccl_ucx::ucx
