#include "net/cm/connect_request.h"

#include "ucx/device/sysfs.h"
#include "ucx/send_comm.h"

namespace nccl_ucx::net::cm {
namespace {

// A listener that is crowded with unauthenticated callers, or has waited long for our first word, hangs up.
constexpr unsigned kMaxCalls = 8;

}  // namespace

void ConnectRequest::call(const std::shared_ptr<oob::Channel>& channel) {
  lastCall_ = Clock::now();
  const oob::Routing routing = side_.worker->beginConnect(handle_.worker, channel);
  const std::lock_guard lock(mutex_);
  channel_ = channel;
  answer_.reset();
  channel->send(oob::Connect{routing, handle_.request, handle_.listener, handle_.secret, side_.self,
                             side_.ports, side_.standby, side_.detours});
}

// Under failover, a call that gets nowhere is made again at the listener's other address, by turns.
bool ConnectRequest::callElsewhere(const std::optional<oob::Channel::Loss>& loss) {
  constexpr std::chrono::milliseconds kPatience{700};
  if (!side_.ports.front().failover || (loss && loss->kind != oob::Channel::Loss::Kind::Silent)) return false;
  const Clock::time_point now = Clock::now();
  if (!loss && now - lastCall_ < kPatience) return false;
  if (!loss && channel_->isAcknowledged()) {
    deadline_.reset();  // the host answers, and its process may take as long as it likes
    return false;
  }
  if (!deadline_) deadline_ = now + peerTimeout_;
  if (now >= *deadline_) {
    requireCarrier();
    fail(Status::Remote, loss ? loss->reason : "its host has not answered (NCCL_NET_UCX_PEER_TIMEOUT)");
  }
  if (now - lastCall_ < kPatience) return true;
  usesSpare_ = !usesSpare_;
  call(dialer_.redial(dialled()));
  return true;
}

void ConnectRequest::onAnswer(const oob::Frame& frame, const std::shared_ptr<oob::Channel>& channel) {
  const std::lock_guard lock(mutex_);
  if (channel == channel_) answer_ = frame;
}

ConnectionHandle ConnectRequest::advance() {
  using Loss = oob::Channel::Loss;
  if (calls_ == 0) {
    call(dialer_.dial(handle_.address));
    ++calls_;
    return nullptr;
  }
  // Looked at first, since an answer may come just ahead of the socket's end.
  const std::optional<Loss> loss = channel_->loss();
  std::unique_lock lock(mutex_);
  std::optional<oob::Frame> answer = answer_;
  lock.unlock();

  if (!answer) {
    if (callElsewhere(loss) || !loss) return nullptr;
    if (loss->kind == Loss::Kind::Silent) requireCarrier();
    if (loss->kind != Loss::Kind::Closed || calls_ >= kMaxCalls) {
      if (loss->kind != Loss::Kind::Local) requireUniqueAddress();
      fail(loss->kind == Loss::Kind::Local ? Status::System : Status::Remote, loss->reason);
    }
  } else if (auto* accept = std::get_if<oob::Accept>(&*answer)) {
    const auto isOurs = [&](const oob::RailInfo& rail) {
      return std::ranges::count(side_.ports, rail.sender) > 0 ||
             std::ranges::count(side_.detours, rail.sender, &oob::Detour::over) > 0;
    };
    const auto isOurStandby = [&](const oob::RailInfo& rail) {
      return std::ranges::count(side_.standby, rail.sender) > 0;
    };
    if (!std::ranges::all_of(accept->rails, isOurs) || !std::ranges::all_of(accept->standby, isOurStandby))
      fail(Status::Remote, "it sent a control message with a value out of range");
    router_.dropAddressesThatLeadBack(accept->peer, side_.ports.front().index, side_.self);
    return ucx::SendComm::open(side_.worker, *accept, channel_);
  } else {
    const auto& refusal = std::get<oob::Refuse>(*answer);
    if (refusal.kind != oob::Refuse::Kind::SessionEnded || calls_ >= kMaxCalls) {
      if (refusal.kind == oob::Refuse::Kind::Fault) requireUniqueAddress();
      fail(refusal.kind == oob::Refuse::Kind::Mismatch ? Status::InvalidUsage : Status::Remote,
           refusal.reason.substr(0, 800));
    }
    side_.worker->onSessionRefused(refusal.routing.to);
  }
  call(dialer_.dial(dialled()));
  ++calls_;
  return nullptr;
}

void ConnectRequest::requireCarrier() const {
  // The control socket of an RDMA port takes another interface, so that port's state explains nothing.
  const oob::PortInfo& port = side_.ports.front();
  if (!port.isTcp() || ucx::Sysfs().hasCarrier(port.name, false)) return;
  fail(Status::System,
       "this host's port " + port.name + " has no carrier; check the cable, the optic and the switch");
}

// Otherwise a call that never left this host would be blamed on the peer.
void ConnectRequest::requireUniqueAddress() const {
  if (!router_.leadsBack(side_.ports.front().index, dialled(), handle_.hostId != side_.self.hostId)) return;
  fail(Status::InvalidUsage,
       std::string(
           dialled().isLoopback()
               ? "the peer is on another host but listens on loopback (`nccl-ucx info` on that host says why)"
               : "the peer is on another host but this host has the same address, as with a container's "
                 "bridge") +
           "; set NCCL_SOCKET_IFNAME to an interface on a network that all hosts share");
}

void ConnectRequest::fail(Status status, const std::string& reason) const {
  throw Error(status,
              "cannot connect to " + dialled().text() + " from " + side_.ports.front().name + ": " + reason);
}

}  // namespace nccl_ucx::net::cm
