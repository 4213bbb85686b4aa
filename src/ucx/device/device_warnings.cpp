#include "ucx/device/device_warnings.h"

#include <algorithm>
#include <cctype>

#include "base/log.h"
#include "base/text.h"
#include "oob/name_filter.h"

namespace nccl_ucx::ucx {
namespace {

struct Candidate {
  std::string name;
  int port;
  bool up;
};

// As mlx5_10 is to mlx5_1: the prefix matches it, but it cannot make up for the device that was named.
bool hasLongerNumber(std::string_view name, std::string_view prefix) {
  const auto isDigit = [](unsigned char each) { return std::isdigit(each) != 0; };
  return !prefix.empty() && name.size() > prefix.size() &&
         std::ranges::all_of(name.substr(prefix.size() - 1), isDigit);
}

// "mlx5_9 (missing), mlx5_1 (down)". A prefix is content with one match that is up.
std::string absentOf(const oob::NameFilter& filter, const std::vector<Candidate>& candidates,
                     const char* down) {
  if (filter.excludes()) return {};
  std::vector<std::string> absent;
  for (const oob::NameFilter::Entry& entry : filter.entries()) {
    const bool isWholeName = std::ranges::count(candidates, entry.name, &Candidate::name) > 0;
    bool exists = false;
    bool up = false;
    for (const Candidate& each : candidates) {
      if (!filter.matches(entry, each.name, each.port) || hasLongerNumber(each.name, entry.name)) continue;
      if (isWholeName && std::isdigit(static_cast<unsigned char>(each.name[entry.name.size()]))) continue;
      exists = true;
      up = up || each.up;
    }
    if (!up) absent.push_back(entry.text + " (" + (exists ? down : "missing") + ")");
  }
  return joined(absent, ", ");
}

}  // namespace

void warnOfNamedPorts(const std::vector<RdmaPort>& ports, const Settings& settings) {
  if (settings.ibDisabled) return;
  const oob::NameFilter filter(settings.ibPorts);
  for (const oob::NameFilter::Entry& entry : filter.entries()) {
    if (entry.wellFormed) continue;
    log::warn(
        "\"%.100s\" in NCCL_IB_HCA should be NAME[:PORT[:RAIL[:PLANE]]]; it counts as port %d of %.100s",
        entry.text.c_str(), entry.port, entry.name.c_str());
  }
  std::vector<Candidate> candidates;
  std::vector<std::string> active;
  for (const RdmaPort& port : ports) {
    candidates.push_back({port.adapter, port.number, port.active});
    if (port.active) active.push_back(port.name());
  }
  const std::string absent = absentOf(filter, candidates, "down");
  if (absent.empty()) return;
  log::warn(
      "NCCL_IB_HCA=%.200s names ports that cannot be used: %.300s; this host's active RDMA ports are: %s",
      settings.ibPorts.c_str(), absent.c_str(), active.empty() ? "none" : joined(active).c_str());
}

void warnOfNamedInterfaces(const Machine& machine, const Settings& settings) {
  constexpr int kAnyPort = oob::NameFilter::kAnyPort;
  if (settings.socketInterfaces.empty()) return;
  std::vector<Candidate> candidates;
  // Only sysfs has those without an address.
  for (const std::string& name : machine.sysfs.interfaces()) candidates.push_back({name, kAnyPort, false});
  for (const oob::Interface& each : machine.interfaces)
    candidates.push_back({each.name, kAnyPort, !oob::whyUnusable(each, settings.socketFamily)});
  const std::string absent =
      absentOf(oob::NameFilter(settings.socketInterfaces), candidates, "down, or without an address");
  if (absent.empty()) return;
  log::warn("NCCL_SOCKET_IFNAME=%.200s names interfaces that cannot be used: %.300s",
            settings.socketInterfaces.c_str(), absent.c_str());
}

void warnOfListedDevices(const AllowList& list, const Machine& machine, const std::vector<RdmaPort>& ports,
                         const std::vector<Device>& kept, const Settings& settings) {
  // A list that had to be set aside has drawn a warning already.
  if (!list.allowsDevice(kept.front().name)) return;
  std::vector<std::string> existing = machine.sysfs.interfaces();
  std::vector<std::string> usable;
  for (const oob::Interface& each : machine.interfaces)
    (each.running ? usable : existing).push_back(each.device());
  for (const RdmaPort& port : ports)
    (port.active || settings.ibDisabled ? usable : existing).push_back(port.name());
  const std::vector<std::string> missing = list.entriesWithout(existing);
  std::vector<std::string> absent;
  for (const std::string& entry : list.entriesWithout(usable))
    absent.push_back(
        entry + (std::ranges::count(missing, entry) > 0 ? " (missing)" : " (down, or without an address)"));
  if (absent.empty()) return;
  log::warn("%.200s names devices that cannot be used: %.300s", list.source().text().c_str(),
            joined(absent, ", ").c_str());
}

void warnOfOtherFabrics(const Sysfs& sysfs, const std::vector<RdmaPort>& ports,
                        const std::vector<Device>& kept, const Settings& settings) {
  if (settings.ibDisabled || std::ranges::any_of(kept, &Device::canPut)) return;
  const char* fabric = nullptr;
  if (std::ranges::any_of(ports, &RdmaPort::efa)) fabric = "EFA";
  if (sysfs.hasSlingshot()) fabric = "Slingshot";
  if (!fabric) return;
  log::warn(
      "this host has %s, but this plugin can use it only through %s, with no GPUDirect and at a fraction of "
      "its speed; use the libfabric plugin, aws-ofi-nccl, or set NCCL_IB_DISABLE=1 to choose TCP",
      fabric, kept.front().rdma ? "datagrams (UD) copied through host memory" : "TCP");
}

}  // namespace nccl_ucx::ucx
