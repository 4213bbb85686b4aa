// What a session tells `nccl-ucx top`.

#include <algorithm>

#include "ucx/p2p/session.h"

namespace nccl_ucx::ucx::p2p {
namespace {

using telemetry::LinkState;

// Long enough for a ping to have shown whether it is the peer that has stopped.
constexpr std::chrono::milliseconds kStalledTime{2500};

}  // namespace

// A wait is the peer's doing only while no data is on its way, in either direction.
void Session::countTime(Clock::time_point now) {
  const Clock::duration elapsed = now - std::exchange(lastCounted_, now).value_or(now);
  const Clock::duration sendWait = std::min(peer_->sendWait.take(), elapsed);
  const Clock::duration receiveWait = std::min(peer_->receiveWait.take(), elapsed);
  Clock::duration sending{};
  Clock::duration receiving{};
  for (Rail& rail : rails_) {
    sending = std::max(sending, rail.meter().tickSending(elapsed));
    receiving = std::max(receiving, rail.meter().tickReceiving(receiveWait));
    if (rail.control().stalledFor(now) >= kStalledTime) continue;  // they would pile up
    if (const std::optional<Record> report = rail.meter().takeReport()) rail.control().post(*report);
  }
  const Clock::duration pending = std::max(receiveWait, std::min(sendWait + sending, elapsed));
  const Clock::duration peerWait =
      std::max({sendWait - sending, receiveWait - receiving - sending, Clock::duration()});
  for (Rail& rail : rails_) {
    rail.meter().totals.pendingTime += microsecondsOf(pending);
    rail.meter().totals.peerWaitTime += microsecondsOf(peerWait);
  }
}

LinkState Session::stateOf(const Rail& rail, Clock::time_point now) const {
  if (state_ != State::Active) {
    const bool isLost = peer_->errors > 0 || (state_ == State::Closed && evidence_ >= Evidence::PeerAborted);
    return isLost ? LinkState::Lost : LinkState::Closed;
  }
  const auto isStalled = [&](const Path& path) { return path.stalledFor(now) >= kStalledTime; };
  if (std::ranges::none_of(rail.paths(), isStalled))
    return rail.position().isHome() ? LinkState::Up : LinkState::FailedOver;
  const int port = rail.position().link().local.index;
  if (!context_.carriers.contains(port)) context_.carriers[port] = context_.transport.hasCarrier(port);
  if (!context_.carriers[port]) return LinkState::NoCarrier;
  return seemsStopped(now) ? LinkState::PeerStopped : LinkState::Stalled;
}

void Session::addCounters(Clock::time_point now, std::vector<telemetry::LinkCounters>& links) {
  const std::optional<ConnectionEnd::Wait> oldest = oldestWait(now);
  uint64_t id = routing().from.number << 8;
  for (Rail& rail : rails_) {
    telemetry::LinkCounters& link = links.emplace_back();
    link.id = id++;
    link.communicator = routing().from.worker;
    link.time = microsecondsOf(now.time_since_epoch());
    link.peerProcess = peer_->info.process;
    link.peerPid = peer_->info.pid;
    link.peerHost = peer_->info.host.substr(0, 64);
    link.port = rail.position().link().local.name;
    link.peerPort = rail.position().link().remote.name.substr(0, 64);
    link.homePort = rail.local().name;
    link.homePeerPort = rail.remote().name.substr(0, 64);
    link.isTcp = rail.local().isTcp();
    link.totals = rail.meter().totals;
    link.totals.errors = peer_->errors;
    link.recentAckTimes = rail.meter().recentAckTimes();
    link.state = stateOf(rail, now);
    if (link.state == LinkState::Lost) link.failure = peer_->failure;
    for (const Path& path : rail.paths()) {
      link.openPaths += path.state() == Path::State::Open;
      link.connectingPaths += path.state() == Path::State::Offered || path.state() == Path::State::Connected;
      link.brokenPaths += path.state() == Path::State::Broken;
    }
    if (oldest) link.oldest = {oldest->awaited, oldest->size, microsecondsOf(now - oldest->since)};
  }
}

}  // namespace nccl_ucx::ucx::p2p
