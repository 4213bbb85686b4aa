#include "ucx/devices.h"

#include "ucx/device_choice.h"
#include "ucx/library.h"
#include "ucx/tuning.h"

namespace nccl_ucx::ucx {

std::vector<Device> discoverDevices(const Settings& settings, const Environment& environment) {
  declineIfUnwanted(environment);
  adoptLibrary();
  const UctProbe probe(environment);
  std::vector<Device> devices =
      chooseDevices({probe, Sysfs(), link::systemInterfaces()}, settings, environment);
  reviewTuning(devices, settings, environment);
  return devices;
}

}  // namespace nccl_ucx::ucx
