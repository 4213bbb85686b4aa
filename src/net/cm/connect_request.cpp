#include "net/cm/connect_request.h"

#include "ucx/device/sysfs.h"
#include "ucx/send_comm.h"

namespace nccl_ucx::net::cm {

ConnectRequest::ConnectRequest(Side side, const oob::Handle& handle,
                               std::shared_ptr<proto::PeerMonitor> monitor, const Router& router,
                               const Settings& settings)
    : side_(std::move(side)),
      handle_(handle),
      router_(router),
      call_({{},
             handle.request,
             handle.listener,
             handle.secret,
             side_.self,
             side_.ports,
             side_.standby,
             side_.detours},
            handle.worker, std::move(monitor), settings.peerTimeoutOn(side_.ports.front().isTcp()),
            handle.address.text()) {}

ConnectionHandle ConnectRequest::advance() try {
  std::optional<oob::Accept> accept = call_.advance([&](const auto& use) { side_.worker->withEngine(use); });
  if (!accept) return nullptr;
  router_.dropAddressesThatLeadBack(accept->peer, side_.ports.front().index, side_.self);
  return ucx::openSendComm(side_.worker, *accept);
} catch (const proto::Call::Failed& failed) {
  if (failed.kind == proto::Call::Failed::Kind::Unreachable) requireCarrier();
  if (failed.kind != proto::Call::Failed::Kind::Other) requireUniqueAddress();
  fail(failed.status(), failed.what());
}

void ConnectRequest::requireCarrier() const {
  // The control socket of an RDMA port takes another interface, so that port's state explains nothing.
  const oob::PortInfo& port = side_.ports.front();
  if (port.isTcp() && !ucx::Sysfs().hasCarrier(port.name, false))
    fail(Status::System, proto::noCarrierOn(port).reason);
}

// Otherwise a call that never left this host would be blamed on the peer.
void ConnectRequest::requireUniqueAddress() const {
  if (!router_.leadsBack(side_.ports.front().index, handle_.address, handle_.hostId != side_.self.hostId))
    return;
  fail(Status::InvalidUsage,
       std::string(
           handle_.address.isLoopback()
               ? "the peer is on another host but listens on loopback (`nccl-ucx info` on that host says why)"
               : "the peer is on another host but this host has the same address, as with a container's "
                 "bridge") +
           "; set NCCL_SOCKET_IFNAME to an interface on a network that all hosts share");
}

void ConnectRequest::fail(Status status, const std::string& reason) const {
  throw Error(status, "cannot connect to " + handle_.address.text() + " from " + side_.ports.front().name +
                          ": " + reason);
}

}  // namespace nccl_ucx::net::cm
