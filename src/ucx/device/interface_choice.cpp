#include "ucx/device/interface_choice.h"

#include <algorithm>

#include "base/log.h"
#include "base/text.h"
#include "ucx/config/variables.h"

namespace nccl_ucx::ucx {
namespace {

// What UCX_TLS and UCX_NET_DEVICES leave of the interfaces.
class TcpLists {
 public:
  explicit TcpLists(const Environment& environment)
      : transports_(environment, "TLS"), devices_(environment, "NET_DEVICES") {}

  std::vector<UserVariable> against(const oob::Interface& interface) const {
    std::vector<UserVariable> variables;
    if (!transports_.allowsTransport("tcp")) variables.push_back(transports_.source());
    if (!devices_.allowsDevice(interface.device())) variables.push_back(devices_.source());
    return variables;
  }

  // "ruled out by UCX_TLS=sm; set NCCL_UCX_TLS=all to use it"
  std::string whyNot(const oob::Interface& interface) const {
    std::vector<std::string> causes;
    std::vector<std::string> cures;
    for (const UserVariable& variable : against(interface)) {
      causes.push_back(variable.text());
      cures.push_back("NCCL_UCX_" + variable.key + "=all");
    }
    return "ruled out by " + joined(causes, " and ") + "; set " + joined(cures, " and ") + " to use it";
  }

  oob::InterfaceChoice choose(const std::vector<oob::Interface>& interfaces, const Settings& settings) const {
    std::vector<oob::Interface> allowed = interfaces;
    std::erase_if(allowed, [&](const oob::Interface& each) { return !against(each).empty(); });
    oob::InterfaceChoice choice = oob::chooseInterfaces(allowed, settings);
    for (const oob::Interface& each : interfaces) {
      const bool isListed =
          std::ranges::count(choice.dropped, each.device(), &oob::InterfaceChoice::Dropped::name) > 0;
      if (!isListed && !against(each).empty()) choice.dropped.push_back({each.device(), whyNot(each)});
    }
    return choice;
  }

 private:
  const AllowList transports_;
  const AllowList devices_;
};

bool reachesOtherHosts(const oob::InterfaceChoice& choice) {
  return std::ranges::any_of(choice.kept,
                             [](const oob::Interface& each) { return !each.address.isLoopback(); });
}

// The lists are often meant for MPI, and NCCL's Socket runs in spite of them. So where they would stop the
// job, they are set aside; but not where NCCL would have used RDMA, and TCP would only hide the fault.
oob::InterfaceChoice chooseWithinLists(const Machine& machine, const Settings& settings,
                                       const Environment& environment, bool ncclHasRdma) {
  const TcpLists lists(environment);
  oob::InterfaceChoice within = lists.choose(machine.interfaces, settings);
  if (reachesOtherHosts(within)) return within;
  oob::InterfaceChoice unlisted = oob::chooseInterfaces(machine.interfaces, settings);
  if (unlisted.kept.empty() || (!within.kept.empty() && !reachesOtherHosts(unlisted))) return within;

  const oob::Interface& lost = *std::ranges::min_element(
      unlisted.kept, {}, [](const oob::Interface& each) { return each.address.isLoopback(); });
  if (!ncclHasRdma && std::ranges::none_of(lists.against(lost), &UserVariable::forPlugin)) {
    log::warn("no other interface is usable, so using %s although it is %s without this warning",
              lost.device().c_str(), lists.whyNot(lost).c_str());
    return unlisted;
  }
  if (!within.kept.empty()) {
    log::warn("only loopback is left, which no other host can reach: %s is %s", lost.device().c_str(),
              lists.whyNot(lost).c_str());
  }
  return within;
}

// A range that UCX cannot read either is refused later, with its other values.
PortRange portsForUcx(const Settings& settings, const Environment& environment) {
  const std::optional<UserVariable> ucxs = userVariable(environment, "TCP_PORT_RANGE");
  if (!settings.portRange.isAny() || !ucxs) return settings.portRange;
  return PortRange::parse(ucxs->name, ucxs->value).value_or(PortRange());
}

bool needsSourceBound(const oob::Interface& interface, const Machine& machine) {
  // UCX repeats a failed connect by itself, and only the source can then give the socket its scope.
  if (machine.routesBySource || interface.address.needsScope()) return true;
  return std::ranges::any_of(machine.interfaces, [&](const oob::Interface& other) {
    return other.device() != interface.device() && interface.reaches(other.address);
  });
}

}  // namespace

// UCX's own list of interfaces is not asked for. It lacks aliases and link-local addresses, and needs /sys.
TcpChoice chooseTcpDevices(const Machine& machine, const Settings& settings, const Environment& environment,
                           bool ncclHasRdma) {
  const oob::InterfaceChoice choice = chooseWithinLists(machine, settings, environment, ncclHasRdma);
  TcpChoice tcp{{}, choice.dropped};
  for (const oob::Interface& interface : choice.kept) {
    Device device;
    device.name = interface.device();
    device.transport = "tcp";
    device.pciPath = machine.sysfs.interfacePciPath(device.name);
    device.guid = tcp.kept.size();
    device.speed = machine.sysfs.interfaceSpeed(device.name);
    device.controlAddress = interface.address;
    device.controlInterface = device.name;
    device.bindsSource = needsSourceBound(interface, machine);
    device.tcpPorts = portsForUcx(settings, environment);
    tcp.kept.push_back({device, choice.why + ", at " + interface.address.text() +
                                    (device.bindsSource ? ", to which it binds its sockets" : "")});
  }
  return tcp;
}

HandshakeChoice chooseHandshakeAddress(const Machine& machine, const Settings& settings) {
  const oob::InterfaceChoice choice = oob::chooseInterfaces(machine.interfaces, settings);
  if (choice.kept.empty()) return {{}, choice.dropped};
  HandshakeChoice handshake{choice.kept.front().address, {}, choice.kept.front().device()};
  if (choice.kept.size() > 1) handshake.spare = choice.kept[1].address;
  for (const oob::Interface& each : choice.kept) {
    const bool first = &each == choice.kept.data();
    handshake.dropped.push_back(
        {each.device(),
         first ? "RDMA is preferred; this interface carries only the handshake" : "RDMA is preferred"});
  }
  for (const auto& each : choice.dropped) handshake.dropped.push_back({each.name, "RDMA is preferred"});
  return handshake;
}

}  // namespace nccl_ucx::ucx
