#include "ucx/device/nccl_names.h"

#include <algorithm>

#include "base/log.h"
#include "base/port_name.h"
#include "base/text.h"

namespace nccl_ucx::ucx {
namespace {

// NCCL fails unless each name in NCCL_NET_FORCE_MERGE is exactly a device's. Empty if none is this port's.
std::string forcedName(const Device& device, const Settings& settings) {
  for (const std::string_view group : split(settings.forceMerge, ';')) {
    for (const std::string_view entry : split(group, ',')) {
      const std::string_view name = entry.substr(0, entry.find(':'));
      if (isNameOfPort(name, device.name)) return std::string(name);
    }
  }
  return {};
}

}  // namespace

void nameForTopology(std::vector<Device>& devices, const std::vector<std::string>& ncclsPorts,
                     const Settings& settings) {
  // NCCL then lists each such port twice.
  const bool doubled = settings.ibDataDirect == 2 && std::ranges::any_of(devices, &Device::hasDataDirect);
  for (size_t index = 0; index < devices.size(); ++index) {
    Device& device = devices[index];
    const std::string plain = nameForNccl(device.name);
    const char* difference = nullptr;
    if (device.gpu == GpuAccess::None) {
      difference = "it has no GPUDirect";
    } else if (doubled || index >= ncclsPorts.size() || ncclsPorts[index] != device.name) {
      difference = "NCCL's own IB transport gives it another index";
    }
    // NCCL has no device called ADAPTER_p2.
    const bool isOwn = difference && plain == device.domain();
    device.ncclName = plain;
    device.ncclName += isOwn ? kOwnNameSuffix : device.usesDataDirect ? kDataDirectSuffix : "";
    if (const std::string forced = forcedName(device, settings); !forced.empty()) {
      device.ncclName = forced;
    } else if (isOwn) {
      log::info("%s is named %s in NCCL's topology, because %s", device.name.c_str(), device.ncclName.c_str(),
                difference);
    }
  }
}

}  // namespace nccl_ucx::ucx
