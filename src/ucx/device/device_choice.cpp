#include "ucx/device/device_choice.h"

#include <algorithm>
#include <map>

#include "base/log.h"
#include "base/status.h"
#include "base/text.h"
#include "oob/name_filter.h"
#include "ucx/config/variables.h"
#include "ucx/device/gpu_access.h"
#include "ucx/device/interface_choice.h"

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
        portFilter_("NCCL_IB_HCA", settings.ibPorts),
        transportList_(environment, "TLS"),
        deviceList_(environment, "NET_DEVICES"),
        gpu_(machine.ucx, settings) {}

  std::vector<Device> choose() {
    for (const RdmaPort& port : machine_.sysfs.rdmaPorts()) considerPort(port);
    if (kept_.empty()) warnOfFallingBack();
    warnOfIdlePorts();
    if (kept_.empty()) {
      chooseTcp();
    } else {
      chooseHandshakeInterface();
    }
    if (kept_.empty()) throw Error(Status::System, "no usable network device: " + causes());
    gpu_.report();
    return kept_;
  }

 private:
  void drop(const std::string& name, const std::string& why) {
    log::detail("device %s dropped: %s", name.c_str(), why.c_str());
    dropped_[why].push_back(name);
  }

  void keep(Device device, const Resource& resource, const std::string& why) {
    log::detail("device %s kept: %s, %d Mb/s over %s", device.name.c_str(), why.c_str(), device.speed,
                device.transport.c_str());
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
      if (port.active) unchosen_.push_back(name);
      return drop(name, "not chosen by NCCL_IB_HCA=" + settings_.ibPorts);
    }
    if (!port.active) return drop(name, "it is down");

    if (!adapters_.contains(port.adapter)) adapters_[port.adapter] = machine_.ucx.rdmaPorts(port.adapter);
    const Resource* resource = find(adapters_[port.adapter], name);
    Device device = describe(port);
    if (resource) chooseTransport(device, *resource, [](const char*) { return true; });
    if (!resource || device.transport.empty()) {
      undriven_.push_back(name);
      return drop(name, "UCX has no transport for it");
    }
    if (!deviceList_.allowsDevice(name)) return dropIdle(name, deviceList_);
    chooseTransport(device, *resource,
                    [&](const char* each) { return transportList_.allowsTransport(each); });
    if (device.transport.empty()) return dropIdle(name, transportList_);

    if (settings_.ibPartitionIndex >= 0) device.partitionKey = partitionKey(port);
    keep(device, *resource, port.roce ? "active RoCE port" : "active InfiniBand port");
  }

  Device describe(const RdmaPort& port) const {
    Device device;
    device.name = port.name();
    device.rdma = true;
    device.roce = port.roce;
    device.mayHaveDataDirect = port.mayHaveDataDirect;
    device.pciPath = port.pciPath;
    device.guid = port.guid;
    device.speed = port.speed;
    // The functions of one card share a GUID and each calls its port 1; NCCL would take them for one link.
    device.port = port.number;
    for (const Device& earlier : kept_) {
      if (earlier.guid == port.guid) device.port = std::max(device.port, earlier.port + 1);
    }
    return device;
  }

  int partitionKey(const RdmaPort& port) const {
    if (const auto key = machine_.sysfs.partitionKey(port, settings_.ibPartitionIndex)) return *key;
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

  void warnOfFallingBack() const {
    if (!undriven_.empty()) {
      log::warn(
          "UCX cannot drive the active RDMA ports %s; check that it was built with verbs, that `ucx_info -d` "
          "lists them and that `ulimit -l` is unlimited, or set NCCL_IB_DISABLE=1 to choose TCP",
          joined(undriven_).c_str());
    } else if (idle_.empty() && !unchosen_.empty() && !settings_.ibPorts.starts_with('^')) {
      log::warn(
          "NCCL_IB_HCA=%.200s names no active RDMA port; name one of %s, or set NCCL_IB_DISABLE=1 to choose "
          "TCP",
          settings_.ibPorts.c_str(), joined(unchosen_).c_str());
    }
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
    log::warn("RDMA ports %s stay idle because of %s; set %s to use them, which leaves MPI as it is",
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
    const TcpChoice choice = chooseTcpDevices(machine_, settings_, environment_);
    for (const auto& [name, why] : choice.dropped) drop(name, why);
    for (const auto& [device, why] : choice.kept) keep(device, Resource(), why);
  }

  void chooseHandshakeInterface() {
    const HandshakeChoice choice = chooseHandshakeAddress(machine_, settings_);
    dropped_.clear();
    for (const auto& [name, why] : choice.dropped) drop(name, why);
    if (!choice.address.isIp())
      throw Error(Status::System, "no usable interface for the handshake: " + causes());
    for (Device& device : kept_) device.controlAddress = choice.address;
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
  std::vector<std::string> unchosen_;                        // those that NCCL_IB_HCA leaves out
  std::vector<std::string> idle_;                            // and those that the user's lists rule out
  bool idledByDeviceList_ = false;
};

}  // namespace

std::vector<Device> chooseDevices(const Machine& machine, const Settings& settings,
                                  const Environment& environment) {
  return Chooser(machine, settings, environment).choose();
}

}  // namespace nccl_ucx::ucx
