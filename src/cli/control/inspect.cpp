#include "cli/control/inspect.h"

#include <algorithm>

#include "base/port_name.h"
#include "cli/control/agent.h"

namespace nccl_ucx::cli {
namespace {

// The text that stands at each '*' of the pattern, if the line fits it. A '*' takes as little as it can.
std::vector<std::string> match(std::string_view line, std::string_view pattern) {
  const auto nextLiteral = [&pattern] {
    const std::string_view literal = pattern.substr(0, pattern.find('*'));
    pattern.remove_prefix(literal.size());
    return literal;
  };
  const std::string_view head = nextLiteral();
  if (!line.starts_with(head)) return {};
  line.remove_prefix(head.size());
  std::vector<std::string> parts;
  while (!pattern.empty()) {
    pattern.remove_prefix(1);
    const std::string_view literal = nextLiteral();
    const size_t end = pattern.empty() ? line.rfind(literal) : line.find(literal);
    if (end == std::string_view::npos) return {};
    parts.emplace_back(line.substr(0, end));
    line.remove_prefix(end + literal.size());
  }
  return parts;
}

DeviceFinding& deviceNamed(Inspection& report, const std::string& name) {
  const auto found =
      std::ranges::find_if(report.devices, [&](const auto& one) { return one.device.name == name; });
  if (found != report.devices.end()) return *found;
  DeviceFinding& added = report.devices.emplace_back();
  added.device.name = name;
  return added;
}

// The log gives an RDMA device's port, which the name for NCCL leaves out.
void nameAsInLog(Inspection& report, const std::string& name) {
  for (DeviceFinding& finding : report.devices) {
    if (finding.kept && isNameOfPort(finding.device.name, name)) finding.device.name = name;
  }
}

void readGpuDirect(const std::string& names, bool on, const std::string& reason, Inspection& report) {
  std::string list = "," + names + ",";
  std::erase(list, ' ');
  for (DeviceFinding& finding : report.devices) {
    if (list.find("," + finding.device.name + ",") == std::string::npos) continue;
    finding.gpuDirect = on;
    finding.gpuDirectReason = reason;
  }
}

void readLine(const std::string& line, Inspection& report) {
  std::vector<std::string> parts;
  const auto is = [&](std::string_view pattern) {
    parts = match(line, pattern);
    return !parts.empty();
  };
  if (is("NET/UCX: nccl-ucx * (*), UCX * (*), devices: *")) {
    report.pluginVersion = parts[0];
    report.ucxVersion = parts[2];
    report.ucxPath = parts[3];
  } else if (is("NET/UCX: device * *: *") && (parts[1] == "kept" || parts[1] == "dropped")) {
    if (parts[1] == "kept") nameAsInLog(report, parts[0]);
    DeviceFinding& finding = deviceNamed(report, parts[0]);
    finding.kept = parts[1] == "kept";
    finding.reason = parts[2];
  } else if (is("NET/UCX: GPU vendor: *")) {
    report.gpuVendor = parts[0];
  } else if (is("NET/UCX: GPUDirect * *: *")) {
    readGpuDirect(parts[1], parts[0] == "on", parts[2], report);
  } else if (is("NET/UCX: setting *=* (*)")) {
    report.settings.push_back({parts[0], parts[1], parts[2]});
  } else if (is("NET/UCX: variable * ignored: *")) {
    report.ignored.push_back({parts[0], "", parts[1]});
  }
}

}  // namespace

void inspect(Node& node, bool verbose, Inspection& report) {
  Agent agent(node, {}, verbose);
  report.plugin = Agent::replies<Loaded>({&agent}, "loading the plugin")[0];
  const auto readLog = [&] {
    for (const LogLine& line : agent.log()) readLine(line.text, report);
  };
  try {
    const auto replies = Agent::askAll<Devices>({&agent}, Init{}, "starting " + report.plugin.name);
    for (const Device& device : replies[0].devices)
      report.devices.push_back({.device = device, .kept = true, .gpuDirect = device.cuda});
  } catch (const std::runtime_error&) {
    readLog();
    throw;
  }
  readLog();
  Agent::askAll<Done>({&agent}, Finish{}, "shutting down");
  if (std::ranges::none_of(report.devices, &DeviceFinding::kept))
    throw std::runtime_error(node.name + ": the plugin found no device");
}

}  // namespace nccl_ucx::cli
