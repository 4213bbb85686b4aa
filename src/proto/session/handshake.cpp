#include "proto/session/handshake.h"

namespace nccl_ucx::proto {

Call::Call(oob::Connect request, uint64_t peerWorker, std::shared_ptr<PeerMonitor> monitor, Duration timeout,
           std::string peer)
    : request_(std::move(request)),
      peerWorker_(peerWorker),
      monitor_(std::move(monitor)),
      timeout_(timeout),
      peer_(std::move(peer)) {}

void Call::onAnswer(const oob::Frame& frame) {
  const std::lock_guard lock(mutex_);
  if (!answer_ || !std::holds_alternative<oob::Accept>(*answer_)) answer_ = frame;
}

std::optional<oob::Accept> Call::advance(const WithEngine& withEngine) {
  constexpr unsigned kMostRefusals = 8;
  using Kind = oob::Refuse::Kind;
  // Looked at first, since an answer may come just ahead of the peer's end.
  const PeerMonitor::Report peer = monitor_->report(peerWorker_);
  std::unique_lock lock(mutex_);
  std::optional<oob::Frame> answer = std::exchange(answer_, std::nullopt);
  lock.unlock();

  if (auto* accept = answer ? std::get_if<oob::Accept>(&*answer) : nullptr) {
    requireOwnPorts(*accept);
    return std::move(*accept);
  }
  if (answer) {
    const auto& refusal = std::get<oob::Refuse>(*answer);
    if (refusal.kind != Kind::SessionEnded || ++refusals_ >= kMostRefusals) {
      throw Failed(refusal.kind == Kind::Mismatch ? Status::InvalidUsage : Status::Remote,
                   refusal.reason.substr(0, 800),
                   refusal.kind == Kind::Fault ? Failed::Kind::Refused : Failed::Kind::Other);
    }
    withEngine([&](Engine& engine) { engine.onSessionRefused(refusal.routing.to); });
    sentIn_.reset();
  }
  judge(peer);
  if (std::exchange(sentIn_, peer.generation) != peer.generation) {
    withEngine([&](Engine& engine) { request_.routing = engine.routeCall(peerWorker_, monitor_); });
    monitor_->send(request_);
  }
  return std::nullopt;
}

// A host that answers may take as long as it likes.
void Call::judge(const PeerMonitor::Report& peer) {
  using Kind = oob::Channel::Loss::Kind;
  monitor_->watch(kSuspicion);
  if (peer.state == PeerMonitor::State::Gone)
    throw Failed(Status::Remote, peer.reason(), Failed::Kind::Refused);
  if (!peer.hasSocket && peer.loss) {
    if (peer.loss->kind == Kind::Local) throw Failed(Status::System, peer.reason(), Failed::Kind::Other);
    // No route to a peer that has never answered is a mistake in the set-up, and not an outage.
    if (peer.loss->kind == Kind::NoRoute && peer.answered == 0 && !request_.ports.front().failover)
      throw Failed(Status::Remote, peer.reason(), Failed::Kind::Unreachable);
  }
  unreachableBefore_ = std::min(unreachableBefore_, peer.unreachableFor);
  if (peer.unreachableFor - unreachableBefore_ >= timeout_)
    throw Failed(Status::Remote, peer.reason() + " (NCCL_NET_UCX_PEER_TIMEOUT)", Failed::Kind::Unreachable);
  if (peer.silence >= kWarning) monitor_->warnIfOut(peerWorker_, peer_, timeout_);
}

void Call::requireOwnPorts(const oob::Accept& accept) const {
  const auto isOurs = [&](const oob::RailInfo& rail) {
    return std::ranges::count(request_.ports, rail.sender) > 0 ||
           std::ranges::count(request_.detours, rail.sender, &oob::Detour::over) > 0;
  };
  const auto isOurStandby = [&](const oob::RailInfo& rail) {
    return std::ranges::count(request_.standby, rail.sender) > 0;
  };
  if (!std::ranges::all_of(accept.rails, isOurs) || !std::ranges::all_of(accept.standby, isOurStandby))
    throw Failed(Status::Remote, "it sent a control message with a value out of range", Failed::Kind::Other);
}

oob::Refuse Answer::staleHandle(const oob::Connect& call) {
  return {
      call.routing.reversed(), call.request, oob::Refuse::Kind::Fault,
      "the handle is stale: it has been used, or its listener is closed; each connect needs a fresh handle "
      "from listen"};
}

void Answer::give(const oob::Connect& call, oob::Channel& channel, const Open& open) {
  using Kind = oob::Refuse::Kind;
  if (given_) return channel.send(call.request == request_ ? *given_ : staleHandle(call));
  request_ = call.request;
  try {
    given_ = open();
    if (!given_) channel.send(oob::Refuse{call.routing.reversed(), call.request, Kind::SessionEnded, {}});
    return;
  } catch (const Error& error) {
    failure_ = error;
  } catch (const std::bad_alloc&) {
    failure_ = Error(Status::System, "out of memory");
  }
  const bool isMismatch = failure_->status() == Status::InvalidUsage;
  given_ = oob::Refuse{call.routing.reversed(), call.request, isMismatch ? Kind::Mismatch : Kind::Fault,
                       (isMismatch ? "" : "it could not accept the connection, and reports: ") +
                           std::string(failure_->what())};
  channel.send(*given_);
}

void Answer::check() const {
  if (failure_) throw Error(*failure_);
}

}  // namespace nccl_ucx::proto
