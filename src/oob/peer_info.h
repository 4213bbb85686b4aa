#pragma once

#include <algorithm>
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
  uint64_t key = 0;  // random, and told only to peers; a ping that names it is a peer's
  uint32_t pid = 0;
  std::string host;
  std::vector<Address> controlAddresses;  // where it listens, should a control socket break
  uint32_t credits = 0;                   // for eager messages, to begin with
  // Stands for its kernel and network namespace. Only a hint: some containers make up the kernel's id.
  uint32_t hostId = 0;

  static void fields(auto& wire, auto& self) {
    wire(self.process, self.key, self.pid, self.host, self.controlAddresses, self.credits, self.hostId);
  }
};

inline constexpr uint32_t kSmallestSegment = 256;  // holds the keys of eight rails, and a line of LL128

// What one connection's large messages are striped over, on one port.
struct Width {
  uint8_t helpers = 0;  // threads, which only TCP has
  uint8_t paths = 1;    // sockets or queue pairs, on each of them

  unsigned total() const { return std::max<unsigned>(helpers, 1) * paths; }
  bool operator==(const Width&) const = default;
};

// One of a worker's ports, and how it is set up.
struct PortInfo {
  uint16_t index = 0;  // in its own process's device table
  std::string name;
  std::string ip;         // `address`, as messages show it
  std::string transport;  // UCX's: "tcp", "rc_mlx5"
  std::string network;    // "InfiniBand", "RoCE", "IPv4", "IPv6 loopback"
  bool canPut = false;
  bool staged = false;
  bool gpuDirect = false;
  bool failover = false;
  // The largest packet that it sends, and that it can take.
  uint32_t sendSegment = 0;
  uint32_t receiveSegment = 0;
  uint32_t speed = 0;  // Mbit/s
  Width width{};
  Address address{};  // where UCX listens on TCP; otherwise the IP address of the control socket
  bool ddp = false;   // the NIC may place received data out of order, which both ends must or neither

  bool isTcp() const { return transport == "tcp"; }
  // The transport chooses the protocol.
  bool isDirect() const { return canPut && !isTcp(); }
  // Whether a broken endpoint is replaced, and its stream resumed.
  bool canResume() const { return isTcp() || failover; }
  bool operator==(const PortInfo&) const = default;

  static void fields(auto& wire, auto& self) {
    wire(self.index, self.name, self.ip, self.transport, self.network, self.canPut, self.staged,
         self.gpuDirect, self.failover, self.sendSegment, self.receiveSegment, self.speed, self.width,
         self.address, self.ddp);
  }
};

// Without key, addresses and credits.
PeerInfo thisProcess();

// "node7 (192.0.2.7:50001, process 4242)"
std::string nameOf(const PeerInfo& peer, const PortInfo& port);

// Why two ports cannot work together, with both sides' values and the cure.
std::optional<std::string> disagreement(const PeerInfo& peerA, const PortInfo& a, const PeerInfo& peerB,
                                        const PortInfo& b);

}  // namespace nccl_ucx::oob
