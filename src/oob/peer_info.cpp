#include "oob/peer_info.h"

#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <fstream>

#include "base/random.h"
#include "base/text.h"

namespace nccl_ucx::oob {
namespace {

uint32_t thisHostId() {
  std::string boot;
  std::ifstream("/proc/sys/kernel/random/boot_id") >> boot;
  struct stat network {};
  stat("/proc/self/ns/net", &network);
  return static_cast<uint32_t>(std::hash<std::string>()(boot) + network.st_ino);
}

}  // namespace

PeerInfo thisProcess() {
  static const uint64_t lineage = randomNumber();
  utsname system{};
  uname(&system);
  PeerInfo peer;
  peer.pid = getpid();
  peer.process = lineage + peer.pid;  // a forked child is another process
  peer.host = system.nodename;
  peer.hostId = thisHostId();
  return peer;
}

std::string nameOf(const PeerInfo& peer, const PortInfo& port) {
  return formatted("%.64s (%.64s, process %u)", peer.host.c_str(), port.ip.c_str(), peer.pid);
}

std::optional<std::string> disagreement(const PeerInfo& peerA, const PortInfo& a, const PeerInfo& peerB,
                                        const PortInfo& b) {
  const auto differs = [&](const char* what, std::string (*value)(const PortInfo&), const char* cure) {
    return formatted("%s is %.100s on %s but %.100s on %s; %s", what, value(a).c_str(),
                     nameOf(peerA, a).c_str(), value(b).c_str(), nameOf(peerB, b).c_str(), cure);
  };
  if (a.isTcp() != b.isTcp()) {
    return differs(
        "the device",
        [](const PortInfo& port) { return (port.isTcp() ? "TCP interface " : "RDMA port ") + port.name; },
        "compare NCCL_IB_DISABLE, NCCL_IB_HCA and UCX_TLS on both hosts");
  }
  if (a.network != b.network) {
    return differs(
        "the network", [](const PortInfo& port) { return port.network + " (" + port.name + ")"; },
        a.isTcp() ? "compare NCCL_SOCKET_IFNAME and NCCL_SOCKET_FAMILY on both hosts"
                  : "choose ports of one kind with NCCL_IB_HCA");
  }
  if (a.transport != b.transport) {
    return differs(
        "UCX's transport", [](const PortInfo& port) { return port.transport; },
        "set NCCL_UCX_TLS to a transport that both hosts have");
  }
  if (a.ddp != b.ddp) {
    return differs(
        "out-of-order placement (DDP)",
        [](const PortInfo& port) -> std::string { return port.ddp ? "on" : "off"; },
        "set NCCL_UCX_RC_DDP_ENABLE alike on every rank, and the NICs' firmware too");
  }
  if (a.staged != b.staged) {
    return differs(
        "NCCL_NET_UCX_GPU_MEMORY",
        [](const PortInfo& port) -> std::string { return port.staged ? "staged" : "auto or off"; },
        "set it to the same value on every rank");
  }
  if (a.failover != b.failover) {
    return differs(
        "NCCL_NET_UCX_FAILOVER",
        [](const PortInfo& port) -> std::string { return port.failover ? "on" : "off"; },
        "set it, or NCCL_IB_RESILIENCY_PORT_FAILOVER, to the same value on every rank");
  }
  if (a.isTcp() && (a.sendSegment > b.receiveSegment || b.sendSegment > a.receiveSegment)) {
    return differs(
        "the payload of UCX's TCP segments",
        [](const PortInfo& port) {
          return formatted("%u bytes to send and %u to receive", port.sendSegment, port.receiveSegment);
        },
        "set UCX_TCP_TX_SEG_SIZE and UCX_TCP_RX_SEG_SIZE to the same values on every rank");
  }
  return std::nullopt;
}

}  // namespace nccl_ucx::oob
