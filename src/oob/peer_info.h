#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "oob/address.h"

// What each side of a handshake says about itself.
namespace nccl_ucx::oob {

// A worker's process.
struct PeerInfo {
  uint64_t process = 0;
  uint32_t pid = 0;
  std::string host;
  std::vector<Address> controlAddresses;  // where it listens, should a control socket break
  uint32_t credits = 0;                   // for eager messages, to begin with
  // Stands for its kernel and network namespace. Only a hint: some containers make up the kernel's id.
  uint32_t hostId = 0;

  static void fields(auto& wire, auto& self) {
    wire(self.process, self.pid, self.host, self.controlAddresses, self.credits, self.hostId);
  }
};

inline constexpr uint32_t kSmallestSegment = 256;  // holds a CTS for eight rails, and a line of LL128

// One of a worker's ports, and how it is set up.
struct PortInfo {
  uint16_t index = 0;  // in its own process's device table
  std::string name;
  std::string ip;         // `address`, as messages show it
  std::string transport;  // UCX's: "tcp", "rc_mlx5"
  std::string network;    // "InfiniBand", "RoCE", "IPv4", "IPv6 loopback"
  bool canPut = false;
  bool direct = false;
  bool staged = false;
  bool gpuDirect = false;
  bool failover = false;
  // The largest packet that it sends, and that it can take.
  uint32_t sendSegment = 0;
  uint32_t receiveSegment = 0;
  uint32_t speed = 0;  // Mbit/s
  // What its large messages are striped over: queue pairs, or sockets on helper threads. 0 for neither.
  uint8_t parallelPaths = 0;
  Address address{};  // where UCX listens on TCP; otherwise the IP address of the control socket
  bool ddp = false;   // the NIC may place received data out of order, which both ends must or neither

  bool isTcp() const { return transport == "tcp"; }
  bool operator==(const PortInfo&) const = default;

  static void fields(auto& wire, auto& self) {
    wire(self.index, self.name, self.ip, self.transport, self.network, self.canPut, self.direct, self.staged,
         self.gpuDirect, self.failover, self.sendSegment, self.receiveSegment, self.speed, self.parallelPaths,
         self.address, self.ddp);
  }
};

// Without addresses and credits.
PeerInfo thisProcess();

// "node7 (192.0.2.7:50001, process 4242)"
std::string nameOf(const PeerInfo& peer, const PortInfo& port);

// Why two ports cannot work together, with both sides' values and the cure.
std::optional<std::string> disagreement(const PeerInfo& peerA, const PortInfo& a, const PeerInfo& peerB,
                                        const PortInfo& b);

}  // namespace nccl_ucx::oob
