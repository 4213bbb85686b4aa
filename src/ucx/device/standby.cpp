#include "ucx/device/standby.h"

#include <algorithm>
#include <tuple>

#include "base/log.h"

namespace nccl_ucx::ucx {
namespace {

ptrdiff_t sharedBridges(const Device& a, const Device& b) {
  return std::count(a.pciPath.begin(), std::ranges::mismatch(a.pciPath, b.pciPath).in1, '/');
}

}  // namespace

bool canStandBy(const Device& port, const Device& other) {
  const auto kindOf = [](const Device& device) {
    return std::tuple(device.transport, device.roce, device.gpu, device.takesDmaBuf,
                      device.controlAddress.family, device.controlAddress.isLoopback());
  };
  return port.name != other.name && port.canFailOver() && kindOf(port) == kindOf(other);
}

// Among equals, ports pair up as 0 with 1 and 2 with 3, so that no port stands by for all.
std::optional<int> standbyFor(const std::vector<Device>& devices, int port) {
  const auto nearness = [&](int other) {
    return std::pair(sharedBridges(devices[port], devices[other]), -(port ^ other));
  };
  std::optional<int> best;
  for (int other = 0; other < std::ssize(devices); ++other) {
    if (canStandBy(devices[port], devices[other]) && (!best || nearness(other) > nearness(*best)))
      best = other;
  }
  return best;
}

void reportFailover(const std::vector<Device>& devices) {
  for (int port = 0; port < std::ssize(devices); ++port) {
    const Device& device = devices[port];
    if (!device.canFailOver()) {
      log::warn("failover is off on %s: it works on TCP and RC, and this port uses %s; see NCCL_UCX_TLS",
                device.name.c_str(), device.transport.c_str());
    } else if (const std::optional<int> standby = standbyFor(devices, port)) {
      log::info("failover is on for %s, with %s as its standby", device.name.c_str(),
                devices[*standby].name.c_str());
    } else {
      log::info(
          "failover is on for %s, which has no standby: its connections survive an outage only if this link "
          "comes back",
          device.name.c_str());
    }
  }
}

}  // namespace nccl_ucx::ucx
