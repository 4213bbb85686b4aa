#include "cli/control/inspect.h"

#include <algorithm>

#include "base/port_name.h"
#include "cli/control/agent.h"

namespace nccl_ucx::cli {
namespace {

DeviceFinding& deviceNamed(Inspection& report, const std::string& name) {
  const auto found =
      std::ranges::find_if(report.devices, [&](const auto& one) { return one.device.name == name; });
  if (found != report.devices.end()) return *found;
  DeviceFinding& added = report.devices.emplace_back();
  added.device.name = name;
  return added;
}

// The plugin's own name for an RDMA device has the port, which the name for NCCL leaves out.
void nameWithPort(Inspection& report, const std::string& name) {
  for (DeviceFinding& finding : report.devices) {
    if (finding.kept && isNameOfPort(finding.device.name, name)) finding.device.name = name;
  }
}

void addFinding(const InitFinding& finding, Inspection& report) {
  using enum findings::Kind;
  switch (finding.kind) {
    case Plugin:
      report.pluginVersion = finding.value;
      break;
    case Ucx:
      report.ucxPath = finding.name;
      report.ucxVersion = finding.value;
      break;
    case DeviceKept:
      nameWithPort(report, finding.name);
      [[fallthrough]];
    case DeviceDropped:
      deviceNamed(report, finding.name).kept = finding.kind == DeviceKept;
      deviceNamed(report, finding.name).reason = finding.reason;
      break;
    case GpuVendor:
      report.gpuVendor = finding.value;
      break;
    case GpuDirect:
      deviceNamed(report, finding.name).gpuDirect = finding.value == "on";
      deviceNamed(report, finding.name).gpuDirectReason = finding.reason;
      break;
    case Setting:
      report.settings.push_back({finding.name, finding.value, finding.reason});
      break;
    case IgnoredVariable:
      report.ignored.push_back({finding.name, "", finding.reason});
      break;
  }
}

}  // namespace

void inspect(Node& node, bool verbose, Inspection& report) {
  Agent agent(node, {}, verbose);
  report.plugin = Agent::replies<Loaded>({&agent}, "loading the plugin")[0];
  const auto addFindings = [&] {
    for (const InitFinding& finding : agent.findings()) addFinding(finding, report);
  };
  try {
    const auto replies =
        Agent::askAll<Devices>({&agent}, Init{.findings = true}, "starting " + report.plugin.name);
    for (const Device& device : replies[0].devices)
      report.devices.push_back({.device = device, .kept = true, .gpuDirect = device.cuda});
  } catch (const std::runtime_error&) {
    addFindings();
    throw;
  }
  addFindings();
  Agent::askAll<Done>({&agent}, Finish{}, "shutting down");
  if (std::ranges::none_of(report.devices, &DeviceFinding::kept))
    throw std::runtime_error(node.name + ": the plugin found no device");
}

}  // namespace nccl_ucx::cli
