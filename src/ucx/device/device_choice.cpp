#include "ucx/device/device_choice.h"

#include <algorithm>
#include <map>

#include "base/findings.h"
#include "base/log.h"
#include "base/status.h"
#include "base/text.h"
#include "oob/name_filter.h"
#include "ucx/config/variables.h"
#include "ucx/device/device_warnings.h"
#include "ucx/device/gid_choice.h"
#include "ucx/device/gpu_access.h"
#include "ucx/device/interface_choice.h"
#include "ucx/device/nccl_names.h"

namespace nccl_ucx::ucx {
namespace {

struct RdmaTransport {
  const char* name;
  bool canPut;
};

// Best first.
constexpr RdmaTransport kRdmaTransports[] = {
    {"rc_mlx5", true}, {"rc_verbs", true}, {"dc_mlx5", true}, {"ud_mlx5", false}, {"ud_verbs", false},
};

const Resource* find(const std::vector<Resource>& resources, const std::string& device) {
  const auto found = std::ranges::find(resources, device, &Resource::device);
  return found == resources.end() ? nullptr : &*found;
}

// Leaves the device with none if none will do.
template <class Predicate>
void chooseTransport(Device& device, const Resource& resource, Predicate allowed) {
  device.transport.clear();
  for (const RdmaTransport& transport : kRdmaTransports) {
    if (std::ranges::count(resource.transports, transport.name) == 0 || !allowed(transport.name)) continue;
    device.transport = transport.name;
    device.canPut = transport.canPut;
    return;
  }
}

class Chooser {
 public:
  Chooser(const Machine& machine, const Settings& settings, const Environment& environment)
      : machine_(machine),
        settings_(settings),
        environment_(environment),
        portFilter_(settings.ibPorts),
        transportList_(environment, "TLS"),
        deviceList_(environment, "NET_DEVICES"),
        gpu_(machine.ucx, settings, environment) {}

  std::vector<Device> choose() {
    const std::vector<RdmaPort> ports = portsInOrder();
    for (const RdmaPort& port : ports) considerPort(port);
    warnOfNamedPorts(ports, settings_);
    warnOfUndrivenPorts();
    warnOfIdlePorts();
    if (kept_.empty()) {
      refuseTcpIfRequired();
      chooseTcp();
    } else {
      nameForTopology(kept_, ncclsPorts_, settings_);
      chooseHandshakeInterface();
    }
    if (kept_.empty()) throw Error(Status::System, "no usable network device: " + causes());
    warnOfNamedInterfaces(machine_, settings_);
    warnOfListedDevices(deviceList_, machine_, ports, kept_, settings_);
    warnOfOtherFabrics(machine_.sysfs, ports, kept_, settings_);
    gpu_.report();
    if (settings_.requiresGpuDirect) requireGpuDirect();
    return kept_;
  }

 private:
  std::vector<RdmaPort> portsInOrder() const {
    std::vector<RdmaPort> ports = machine_.sysfs.rdmaPorts();
    if (settings_.ibPciOrder || settings_.ibDisabled) return ports;
    const std::vector<std::string> order = machine_.ucx.verbsAdapters();
    std::ranges::stable_sort(ports, {},
                             [&](const auto& port) { return std::ranges::find(order, port.adapter); });
    return ports;
  }

  void refuseTcpIfRequired() const {
    if (!settings_.requiresRdma && !settings_.requiresGpuDirect) return;
    throw Error(Status::System,
                formatted("NCCL_NET_UCX_REQUIRE asks for %s, but no RDMA port can be used: %s",
                          settings_.requiresRdma ? "rdma" : "gpudirect",
                          dropped_.empty() ? "this host has none" : causes().c_str()));
  }

  void requireGpuDirect() const {
    const std::string lacking = gpu_.withoutGpuDirect();
    if (lacking.empty()) return;
    throw Error(Status::System, "NCCL_NET_UCX_REQUIRE asks for gpudirect, but it is off on " + lacking);
  }

  void drop(const std::string& name, const std::string& why) {
    log::detail("device %s dropped: %s", name.c_str(), why.c_str());
    findings::report(findings::Kind::DeviceDropped, name, "", why);
    dropped_[why].push_back(name);
  }

  void keep(Device device, const Resource& resource, const std::string& why) {
    const std::string reason =
        formatted("%s, %d Mb/s over %s", why.c_str(), device.speed, device.transport.c_str());
    log::detail("device %s kept: %s", device.name.c_str(), reason.c_str());
    findings::report(findings::Kind::DeviceKept, device.name, "", reason);
    gpu_.decide(device, resource);
    kept_.push_back(std::move(device));
  }

  std::string causes() const {
    std::vector<std::string> causes;
    for (const auto& [why, names] : dropped_) causes.push_back(joined(names) + " (" + why + ")");
    return causes.empty() ? "no interface has an IP address" : joined(causes, ", ");
  }

  void considerPort(const RdmaPort& port) {
    const std::string name = port.name();
    if (settings_.ibDisabled) return drop(name, "NCCL_IB_DISABLE is set");
    if (!portFilter_.admits(port.adapter, port.number)) {
      return drop(name, "not chosen by NCCL_IB_HCA=" + settings_.ibPorts);
    }
    if (!port.active) return drop(name, "it is down");

    if (!adapters_.contains(port.adapter)) adapters_[port.adapter] = machine_.ucx.rdmaPorts(port.adapter);
    const Resource* resource = find(adapters_[port.adapter], name);
    Device device = describe(port);
    if (resource) chooseTransport(device, *resource, [](const char*) { return true; });
    const bool driven = resource && !device.transport.empty();
    // A container's sysfs also shows the adapters that it was not given.
    if ((port.infiniBand || port.roce) && (driven || machine_.ucx.verbsCanOpen(port.adapter)))
      ncclsPorts_.push_back(name);
    if (!driven) {
      if (!port.efa) undriven_.push_back(name);
      return drop(name, "UCX has no transport for it");
    }
    if (!deviceList_.allowsDevice(name)) return dropIdle(name, deviceList_);
    chooseTransport(device, *resource,
                    [&](const char* each) { return transportList_.allowsTransport(each); });
    if (device.transport.empty()) return dropIdle(name, transportList_);

    device.partitionKey = partitionKey(port);
    if (port.roce) device.gidIndex = chooseGid(machine_.sysfs, port, settings_);
    std::string why = formatted("active %s port", port.roce ? "RoCE" : port.efa ? "EFA" : "InfiniBand");
    if (device.gidIndex >= 0) why += formatted(" with GID %d", device.gidIndex);
    keep(device, *resource, why);
    considerDataDirect(kept_.back());
  }

  // NCCL pairs GPUs with NICs by their PCI paths, and from the path it knows how to export a DMA-BUF.
  void considerDataDirect(Device& device) const {
    if (!device.takesDmaBuf) return;
    const std::string function = machine_.ucx.dataDirectFunction(device.domain());
    device.hasDataDirect = !function.empty();
    if (!device.hasDataDirect || settings_.ibDataDirect == 0) return;
    const std::string path = machine_.sysfs.pciPath(function);
    if (path.empty()) return;
    device.usesDataDirect = true;
    device.pciPath = path;
    log::info("%s reaches GPU memory by Data Direct, at %s", device.name.c_str(), function.c_str());
  }

  Device describe(const RdmaPort& port) const {
    Device device;
    device.name = port.name();
    device.rdma = true;
    device.roce = port.roce;
    device.pciPath = settings_.ibMergeVfs ? port.cardPciPath : port.pciPath;
    if (const oob::NameFilter::Entry* entry = portFilter_.find(port.adapter, port.number)) {
      device.rail = entry->rail;
      device.plane = entry->plane;
    }
    device.guid = port.guid;
    device.speed = port.speed;
    // The functions of one card share a GUID and each calls its port 1; NCCL would take them for one link.
    device.port = port.number;
    for (const Device& earlier : kept_) {
      if (earlier.guid == port.guid) device.port = std::max(device.port, earlier.port + 1);
    }
    return device;
  }

  // -1 leaves it to UCX.
  int partitionKey(const RdmaPort& port) const {
    if (settings_.ibPartitionKey >= 0) return settings_.ibPartitionKey & kPartitionKeyBits;
    if (settings_.ibPartitionIndex < 0) return -1;
    if (const auto key = machine_.sysfs.partitionKey(port, settings_.ibPartitionIndex)) return *key;
    if (settings_.ibPartitionIndex == 0) return -1;  // NCCL's default, which needs no table
    throw Error(Status::InvalidUsage,
                formatted("NCCL_IB_PKEY=%d is not valid: use the index of a key in "
                          "/sys/class/infiniband/%s/ports/%d/pkeys",
                          settings_.ibPartitionIndex, port.adapter.c_str(), port.number));
  }

  void dropIdle(const std::string& name, const AllowList& list) {
    drop(name, "ruled out by " + list.source().text());
    idle_.push_back(name);
    if (&list == &deviceList_) idledByDeviceList_ = true;
  }

  // Beside ports that work, one that does not is often another container's, unless the user has named it.
  void warnOfUndrivenPorts() const {
    const bool named = !portFilter_.excludes() && !portFilter_.entries().empty();
    if (undriven_.empty() || (!kept_.empty() && !named)) return;
    log::warn(
        "UCX cannot drive the active RDMA ports %s; check that it was built with verbs, that `ucx_info -d` "
        "lists them and that `ulimit -l` is unlimited, or set NCCL_IB_DISABLE=1 to choose TCP",
        joined(undriven_).c_str());
  }

  void warnOfIdlePorts() const {
    std::vector<std::string> causes;
    std::vector<std::string> cures;
    const auto blame = [&](const UserVariable& source) {
      // A choice among the ports that is addressed to this plugin is no accident.
      if (source.forPlugin && !kept_.empty()) return;
      causes.push_back(source.text());
      cures.push_back("NCCL_UCX_" + source.key + "=all");
    };
    if (transportsLeaveIdle()) blame(transportList_.source());
    if (idledByDeviceList_) blame(deviceList_.source());
    if (causes.empty()) return;
    log::warn("RDMA ports %s stay idle because of %s; set %s to use them (MPI is not affected)",
              joined(idle_).c_str(), joined(causes, " and ").c_str(), joined(cures, " and ").c_str());
  }

  // Also for a port that the device list had dropped first: the cure must be whole.
  bool transportsLeaveIdle() const {
    return std::ranges::any_of(idle_, [&](const std::string& name) {
      Device device;
      chooseTransport(device, *find(adapters_.at(name.substr(0, name.rfind(':'))), name),
                      [&](const char* each) { return transportList_.allowsTransport(each); });
      return device.transport.empty();
    });
  }

  void chooseTcp() {
    const TcpChoice choice = chooseTcpDevices(machine_, settings_, environment_, !ncclsPorts_.empty());
    for (const auto& [name, why] : choice.dropped) drop(name, why);
    for (const auto& [device, why] : choice.kept) keep(device, Resource(), why);
  }

  void chooseHandshakeInterface() {
    const HandshakeChoice choice = chooseHandshakeAddress(machine_, settings_);
    dropped_.clear();
    for (const auto& [name, why] : choice.dropped) drop(name, why);
    if (!choice.address.isIp())
      throw Error(Status::System, "no usable interface for the handshake: " + causes());
    for (Device& device : kept_) {
      device.controlAddress = choice.address;
      device.controlInterface = choice.interface;
      device.spareControlAddress = choice.spare;
    }
  }

  const Machine& machine_;
  const Settings& settings_;
  const Environment& environment_;
  const oob::NameFilter portFilter_;
  const AllowList transportList_;
  const AllowList deviceList_;
  GpuAccessChoice gpu_;
  std::map<std::string, std::vector<Resource>> adapters_;
  std::vector<Device> kept_;
  std::map<std::string, std::vector<std::string>> dropped_;  // by reason
  std::vector<std::string> undriven_;                        // active ports that UCX cannot use
  std::vector<std::string> idle_;                            // and those that the user's lists rule out
  std::vector<std::string> ncclsPorts_;                      // those that NCCL's own transport would offer
  bool idledByDeviceList_ = false;
};

}  // namespace

std::vector<Device> chooseDevices(const Machine& machine, const Settings& settings,
                                  const Environment& environment) {
  return Chooser(machine, settings, environment).choose();
}

}  // namespace nccl_ucx::ucx
