#include "ucx/device/interface_choice.h"

#include <algorithm>
#include <map>

#include "ucx/config/variables.h"

namespace nccl_ucx::ucx {

TcpChoice chooseTcpDevices(const Machine& machine, const Settings& settings, const Environment& environment) {
  const AllowList transportList(environment, "TLS");
  const AllowList deviceList(environment, "NET_DEVICES");
  const std::vector<Resource> resources = machine.ucx.tcpInterfaces(settings.socketFamily);
  const char* const unlisted = settings.socketFamily == SocketFamily::Any
                                   ? "UCX cannot use it"
                                   : "UCX cannot use it with the family in NCCL_SOCKET_FAMILY";
  std::map<std::string, std::string> unfit;
  for (const oob::Interface& each : machine.interfaces) {
    if (!transportList.allowsTransport("tcp")) {
      unfit[each.name] = "ruled out by " + transportList.source().text();
    } else if (!deviceList.allowsDevice(each.name)) {
      unfit[each.name] = "ruled out by " + deviceList.source().text();
    } else if (std::ranges::count(resources, each.name, &Resource::device) == 0) {
      unfit[each.name] = each.running ? unlisted : "it is down";
    }
  }
  TcpChoice tcp;
  for (const auto& [name, why] : unfit) tcp.dropped.push_back({name, why});
  std::vector<oob::Interface> candidates = machine.interfaces;
  std::erase_if(candidates, [&](const oob::Interface& each) { return unfit.contains(each.name); });

  const oob::InterfaceChoice choice = oob::chooseInterfaces(candidates, settings);
  tcp.dropped.insert(tcp.dropped.end(), choice.dropped.begin(), choice.dropped.end());
  for (const oob::Interface& interface : choice.kept) {
    Device device;
    device.name = interface.name;
    device.transport = "tcp";
    device.pciPath = machine.sysfs.interfacePciPath(interface.name);
    device.guid = tcp.kept.size();
    device.speed = machine.sysfs.interfaceSpeed(interface.name);
    device.controlAddress = interface.address;
    device.bindsSource =
        machine.routesBySource || std::ranges::any_of(machine.interfaces, [&](const auto& other) {
          return other.name != interface.name && interface.reaches(other.address);
        });
    tcp.kept.push_back({device, choice.why + ", at " + interface.address.text() +
                                    (device.bindsSource ? ", to which it binds its sockets" : "")});
  }
  return tcp;
}

HandshakeChoice chooseHandshakeAddress(const Machine& machine, const Settings& settings) {
  const oob::InterfaceChoice choice = oob::chooseInterfaces(machine.interfaces, settings);
  if (choice.kept.empty()) return {{}, choice.dropped};
  HandshakeChoice handshake{choice.kept.front().address, {}};
  for (const oob::Interface& each : choice.kept) {
    const bool first = &each == choice.kept.data();
    handshake.dropped.push_back(
        {each.name, first ? "RDMA is preferred; it carries only the handshake" : "RDMA is preferred"});
  }
  for (const auto& each : choice.dropped) handshake.dropped.push_back({each.name, "RDMA is preferred"});
  return handshake;
}

}  // namespace nccl_ucx::ucx
