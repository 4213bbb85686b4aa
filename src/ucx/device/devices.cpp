#include "ucx/device/devices.h"

#include <algorithm>
#include <map>

#include "base/findings.h"
#include "oob/route.h"
#include "ucx/config/library.h"
#include "ucx/config/progress_queue.h"
#include "ucx/config/uct_config.h"
#include "ucx/config/variables.h"
#include "ucx/device/device_choice.h"
#include "ucx/device/standby.h"

namespace nccl_ucx::ucx {
namespace {

// The adapter has opened once without our settings, and of those UCX may refuse only this one.
const char* hintFor(const Tuning& tuning) {
  const auto entry = std::ranges::find(tuning.entries, "IB_PCI_RELAXED_ORDERING", &Tuning::Entry::key);
  if (entry == tuning.entries.end() || entry->value != "no") return "";
  return "; if its firmware demands relaxed ordering, set NCCL_IB_PCI_RELAXED_ORDERING=1, and under RCCL "
         "also "
         "NCCL_NET_UCX_GPU_MEMORY=off";
}

// Throws on a value that UCX will refuse, and logs each variable without effect once.
void reviewTuning(const std::vector<Device>& devices, const Settings& settings,
                  const Environment& environment) {
  std::map<std::string, std::string> ignored;
  std::set<std::string> reviewedTransports;
  std::set<std::string> passedOn;
  Applied applied;
  for (const Device& device : devices) {
    if (!reviewedTransports.insert(device.transport).second) continue;
    Tuning tuning = tune(libraryMinorVersion(), device, settings, environment, -1);
    const DomainHandle domain =
        openDomain(findComponent(device.component()), device.domain(), tuning, &applied);
    if (!domain)
      throw Error(Status::System, withComplaint("cannot start UCX on " + device.name) + hintFor(tuning));
    makeInterfaceConfig(domain.get(), device.transport, tuning, &applied);
    for (const Tuning::Entry& entry : tuning.entries) passedOn.insert(entry.variable);
    ignored.merge(tuning.ignored);
  }
  for (const UserVariable& variable : userVariables(environment)) {
    if (variable.forPlugin && isProcessWide(variable.key)) {
      ignored[variable.name] = "UCX has one value for the whole process; set UCX_" + variable.key;
    } else if (passedOn.contains(variable.name) && !applied.contains(variable.name)) {
      ignored[variable.name] = "the transport in use has no such setting; `ucx_info -c` lists them";
    }
    if (ignored.contains(variable.name)) continue;
    findings::setting(variable.name, variable.value);
  }
  for (const auto& [name, why] : ignored) findings::ignored(name, why);
}

}  // namespace

std::vector<Device> discoverDevices(const Settings& settings, const Environment& environment) {
  declineIfUnwanted(environment);
  const SetupScope scope;
  adoptLibrary();
  progressEntrySize();
  const UctProbe probe(environment);
  std::vector<Device> devices =
      chooseDevices({probe, Sysfs(), oob::systemInterfaces(), oob::routesBySource()}, settings, environment);
  reviewTuning(devices, settings, environment);
  if (settings.failover) reportFailover(devices);
  return devices;
}

}  // namespace nccl_ucx::ucx
