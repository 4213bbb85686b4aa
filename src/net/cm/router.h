#pragma once

#include <vector>

#include "oob/handle.h"
#include "oob/peer_info.h"
#include "oob/route.h"
#include "ucx/config/device.h"

namespace nccl_ucx::net::cm {

// TCP goes where the kernel's routes send it, but NCCL pairs devices without regard to them. This says which
// of our ports lead to a peer. Any thread may call.
class Router {
 public:
  // The ports must outlive it.
  explicit Router(const std::vector<ucx::Device>& ports) : ports_(ports) {}

  // A link-local IPv6 address has no route, but a scope: the number of an interface, which means nothing on
  // another host. Peers are given the index of the port instead, and take their own port of that index.
  static oob::Address forPeers(oob::Address address, int port);
  oob::Address fromPeer(oob::Address address) const;

  // Every address below is as a peer gave it. A port's route is Unknown unless the port is TCP.
  oob::Route::Kind route(int port, const oob::Address& peer) const;
  // The port that packets from `asked` really leave by; `asked` if that is none of our ports.
  int portTowards(int asked, const oob::Address& peer) const;
  // The port to pair with the caller's standby, for a rail on `port`, whose own standby is `nearest`.
  int standbyTowards(int port, int nearest, const oob::PortInfo& callersStandby) const;

  // Whether an address of another host leads back to this one, as loopback and containers' bridges do.
  bool leadsBack(int port, const oob::Address& peer, bool peerIsElsewhere) const;
  // Puts first the one of a handle's two addresses that is the surer to reach.
  void orderAddresses(oob::Handle& handle, int port, bool peerIsElsewhere) const;
  // A call to such an address would be refused, or answered by another rank, as if the peer had gone.
  void dropAddressesThatLeadBack(oob::PeerInfo& peer, int port, const oob::PeerInfo& self) const;

 private:
  oob::Route lookUp(int port, const oob::Address& peer) const;
  bool has(int64_t port) const { return port < std::ssize(ports_); }

  const std::vector<ucx::Device>& ports_;
};

// A peer's port, as the router takes it.
inline oob::Address addressOf(const oob::PortInfo& port) {
  return Router::forPeers(port.address, port.index);
}

}  // namespace nccl_ucx::net::cm
