#include "proto/session/session_meter.h"

#include <algorithm>

#include "base/log.h"
#include "base/text.h"

namespace nccl_ucx::proto {
namespace {

using telemetry::LinkState;

// Long enough for a ping to have shown whether it is the peer that has stopped.
bool isStalled(const Path& path) {
  return path.stall.quiet >= kSuspicion + kGrace;
}

const char* causeOf(telemetry::Awaited awaited) {
  switch (awaited) {
    case telemetry::Awaited::PeerReceive:
      return "the receiver has not posted a receive for it";
    case telemetry::Awaited::Acknowledgement:
      return "the receiver, or the network, is not taking the data";
    case telemetry::Awaited::RestOfMessage:
      return "the sender has sent only part of it";
    default:
      return "the sender has not sent it";
  }
}

}  // namespace

// A wait is the peer's doing only while no data is on its way, in either direction.
void SessionMeter::countTime() {
  const Clock::time_point now = peer_.paths.worker.time.now();
  const Duration elapsed = now - std::exchange(lastCounted_, now).value_or(now);
  const Duration sendWait = std::min(peer_.usage.sendWait.take(), elapsed);
  const Duration receiveWait = std::min(peer_.usage.receiveWait.take(), elapsed);
  Duration sending{};
  Duration receiving{};
  for (Rail& rail : rails_) {
    sending = std::max(sending, rail.meter().tickSending(elapsed));
    receiving = std::max(receiving, rail.meter().tickReceiving(receiveWait));
    if (isStalled(rail.control())) continue;  // they would pile up
    if (const std::optional<Record> report = rail.meter().takeReport()) rail.control().post(*report);
  }
  const Duration pending = std::max(receiveWait, std::min(sendWait + sending, elapsed));
  const Duration peerWait = std::max({sendWait - sending, receiveWait - receiving - sending, Duration()});
  for (Rail& rail : rails_) {
    rail.meter().totals.pendingTime += microsecondsOf(pending);
    rail.meter().totals.peerWaitTime += microsecondsOf(peerWait);
  }
}

void SessionMeter::warnOfStall(Duration now) {
  const Duration limit = peer_.settings().stallWarning;
  const std::optional<ConnectionEnd::Wait> oldest =
      limit > Duration() ? connections_.oldestWait(now) : std::nullopt;
  const bool stalled = oldest && now - oldest->since >= limit;
  if (std::exchange(warnedOfStall_, stalled) || !stalled) return;
  const std::string text = formatted(
      "a %s of %u bytes has waited %ld s for %s: %s", telemetry::isSend(oldest->awaited) ? "send" : "receive",
      oldest->size, secondsOf(now - oldest->since), peer_.description.c_str(), causeOf(oldest->awaited));
  log::warn(
      "%s. `nccl-ucx top` shows what each rank waits for; NCCL_NET_UCX_STALL_WARNING=0 silences this warning",
      text.c_str());
  peer_.markFault("stall", rails_.front().local().name, text);
}

LinkState SessionMeter::stateOf(const Rail& rail, bool peerSeemsStopped, Carriers& carriers) const {
  if (std::ranges::none_of(rail.paths(), isStalled))
    return rail.position().isHome() ? LinkState::Up : LinkState::FailedOver;
  const int port = rail.position().link().local.index;
  if (!carriers.contains(port)) carriers[port] = peer_.paths.worker.transport.hasCarrier(port);
  return !carriers[port]    ? LinkState::NoCarrier
         : peerSeemsStopped ? LinkState::PeerStopped
                            : LinkState::Stalled;
}

void SessionMeter::addCounters(const oob::SessionId& session, Duration now, std::optional<LinkState> ended,
                               bool peerSeemsStopped, Carriers& carriers,
                               std::vector<telemetry::LinkCounters>& links) {
  const std::optional<ConnectionEnd::Wait> oldest = connections_.oldestWait(now);
  uint64_t id = session.number << 8;
  for (Rail& rail : rails_) {
    telemetry::LinkCounters& link = links.emplace_back();
    link.id = id++;
    link.communicator = session.worker;
    link.time = microsecondsOf(peer_.paths.worker.time.now().time_since_epoch());
    link.peerProcess = peer_.info.process;
    link.peerPid = peer_.info.pid;
    link.peerHost = peer_.info.host.substr(0, 64);
    link.port = rail.position().link().local.name;
    link.peerPort = rail.position().link().remote.name.substr(0, 64);
    link.homePort = rail.local().name;
    link.homePeerPort = rail.remote().name.substr(0, 64);
    link.isTcp = rail.isTcp();
    // Idle sockets, of which there may be thousands, are not worth a system call.
    if (rail.isTcp() && rail.meter().hasSent()) {
      for (Path& path : rail.paths()) rail.meter().totals.tcp += path.takeCounts();
    }
    link.totals = rail.meter().totals;
    link.totals.errors = peer_.usage.errors;
    link.recentAckTimes = rail.meter().recentAckTimes();
    link.state = ended ? *ended : stateOf(rail, peerSeemsStopped, carriers);
    if (link.state == LinkState::Lost) link.failure = peer_.failure.reason;
    for (const Path& path : rail.paths()) {
      link.openPaths += path.state() == Path::State::Open;
      link.connectingPaths += path.state() == Path::State::Offered || path.state() == Path::State::Connected;
      link.brokenPaths += path.state() == Path::State::Broken;
    }
    if (oldest) link.oldest = {oldest->awaited, oldest->size, microsecondsOf(now - oldest->since)};
  }
}

}  // namespace nccl_ucx::proto
