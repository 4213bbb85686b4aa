#include "net/cm/router.h"

#include <algorithm>

#include "ucx/device/standby.h"

namespace nccl_ucx::net::cm {

oob::Address Router::forPeers(oob::Address address, int port) {
  if (address.needsScope()) address.scope = port;
  return address;
}

oob::Address Router::fromPeer(oob::Address address) const {
  if (!address.needsScope()) return address;
  const auto isScoped = [](const ucx::Device& port) { return port.controlAddress.needsScope(); };
  const auto port = has(address.scope) && isScoped(ports_[address.scope])
                        ? ports_.begin() + address.scope
                        : std::ranges::find_if(ports_, isScoped);
  address.scope = port == ports_.end() ? 0 : port->controlAddress.scope;
  return address;
}

oob::Route Router::lookUp(int port, const oob::Address& peer) const {
  if (ports_[port].rdma || ports_[port].controlAddress.family != peer.family) return {};
  if (!peer.needsScope()) return oob::findRoute(ports_[port].presentAddress(), peer);
  if (!has(peer.scope) || !ports_[peer.scope].controlAddress.needsScope()) return {};
  return {oob::Route::Kind::Link, ports_[peer.scope].name};
}

oob::Route::Kind Router::route(int port, const oob::Address& peer) const {
  return lookUp(port, peer).kind;
}

int Router::portTowards(int asked, const oob::Address& peer) const {
  if (ports_.size() == 1) return asked;
  const auto found = std::ranges::find(ports_, lookUp(asked, peer).interface, &ucx::Device::name);
  const bool fits = found != ports_.end() && found->controlAddress.family == peer.family;
  return fits ? static_cast<int>(found - ports_.begin()) : asked;
}

// Rails may be isolated from each other, so the port with the index of the caller's comes first.
int Router::standbyTowards(int port, int nearest, const oob::PortInfo& callersStandby) const {
  const auto fits = [&](int other) { return has(other) && ucx::canStandBy(ports_[port], ports_[other]); };
  const int chosen = fits(callersStandby.index) ? callersStandby.index : nearest;
  const int routed = portTowards(chosen, addressOf(callersStandby));
  return fits(routed) || routed == port ? routed : chosen;
}

// The control sockets of RDMA ports can lead back too, so this does not go through `lookUp`.
bool Router::leadsBack(int port, const oob::Address& peer, bool peerIsElsewhere) const {
  if (!peerIsElsewhere || peer.needsScope()) return false;
  return peer.isLoopback() ||
         oob::findRoute(ports_[port].controlAddress, peer).kind == oob::Route::Kind::Local;
}

void Router::orderAddresses(oob::Handle& handle, int port, bool peerIsElsewhere) const {
  const auto sureness = [&](const oob::Address& address) {
    return leadsBack(port, address, peerIsElsewhere) ? oob::Route::Kind::None : route(port, address);
  };
  if (handle.spare != handle.address && sureness(handle.spare) > sureness(handle.address))
    std::swap(handle.address, handle.spare);
  if (leadsBack(port, handle.spare, peerIsElsewhere)) handle.spare = handle.address;
}

void Router::dropAddressesThatLeadBack(oob::PeerInfo& peer, int port, const oob::PeerInfo& self) const {
  if (peer.controlAddresses.size() == 1) return;
  std::erase_if(peer.controlAddresses, [&](const oob::Address& address) {
    return leadsBack(port, address, peer.hostId != self.hostId);
  });
}

}  // namespace nccl_ucx::net::cm
