#include "proto/session/session.h"

#include <cinttypes>
#include <utility>

#include "base/log.h"

namespace nccl_ucx::proto {

Session::Bound::Bound(Session& session, const oob::PeerInfo& info)
    : paths{session.context_.worker, session, LogChunks(session.context_.worker.settings.eagerWindow),
            session.monitor_->networkRoundTrip()},
      peer{info, paths, session.context_.polled, session.context_.process.onFault,
           Usage(paths.worker.time, paths.worker.settings.counters)},
      rails(peer, session.context_.process.linkEvents, session.routing_),
      connections(peer, session.context_.process.budget),
      meter(peer, rails, connections),
      watchdog(std::in_place, peer, rails, *session.monitor_, session.routing_.to.worker) {}

void Session::bind(oob::SessionId peer, const oob::PeerInfo& info) {
  routing_.to = peer;
  bound_.emplace(*this, info);
  state_ = State::Active;
}

void Session::requireActive() const {
  if (state_ == State::Active) return;
  if (!bound_)
    throw Error(Status::Remote, "the peer closed all its connections while this one was being made");
  throw Error(bound_->peer.failure.status, bound_->peer.failure.text(bound_->peer.description));
}

std::unique_ptr<Sender> Session::addSender(const oob::Accept& accept) {
  requireActive();
  context_.process.isTroubled = aborted_ = false;
  return bound_->connections.addSender(bound_->rails.forConnection(accept, true), accept.receiver,
                                       accept.flow);
}

std::unique_ptr<Receiver> Session::addReceiver(oob::Accept& accept) {
  requireActive();
  context_.process.isTroubled = aborted_ = false;
  std::unique_ptr<Receiver> receiver =
      bound_->connections.addReceiver(bound_->rails.forConnection(accept, false));
  accept.routing = routing_;
  accept.receiver = receiver->id();
  accept.flow = flowsDealt_++ % context_.worker.settings.flows;
  return receiver;
}

void Session::close(ConnectionEnd& end) {
  aborted_ |= end.hasRequests();
  if (end.hasRequests() || (!end.isActive() && bound_->peer.warnedOfLoss)) context_.process.isTroubled = true;
  end.close();
}

void Session::remove(ConnectionEnd& end) {
  bound_->connections.remove(end);
  if (!bound_->connections.empty()) return;
  telemetry::Totals totals;
  for (Rail& rail : bound_->rails) totals += rail.meter().totals;
  const telemetry::Totals news = totals - std::exchange(logged_, totals);
  log::info("closed %s: sent %" PRIu64 " messages (%" PRIu64 " bytes), received %" PRIu64
            " messages (%" PRIu64 " bytes); on the wire, %" PRIu64 " and %" PRIu64 " bytes",
            bound_->peer.description.c_str(), news.sentMessages, news.sentBytes, news.receivedMessages,
            news.receivedBytes, news.sentWireBytes, news.receivedWireBytes);
}

bool Session::owesDelivery() {
  return state_ == State::Active && !aborted_ &&
         bound_->rails.anyPath([](const Path& path) { return path.writer().owesDelivery(); });
}

Duration Session::quietFor() {
  Duration longest{};
  for (Rail& rail : bound_->rails) longest = std::max(longest, rail.control().stall.quiet);
  return longest;
}

void Session::hurry() {
  if (!owesDelivery()) return;
  for (Rail& rail : bound_->rails) rail.control().post({.kind = RecordKind::Ping, .value = 1});
  monitor_->watch();
}

void Session::sendAddress(oob::EndpointAddress frame) {
  frame.routing = routing_;
  monitor_->send(frame);
}

void Session::onFrame(const oob::Frame& frame) {
  if (const auto* disconnect = std::get_if<oob::Disconnect>(&frame)) {
    const std::string& cause = disconnect->cause;
    drain({Status::Remote,
           cause.empty()
               ? "it has closed all its connections"
               : "it dropped its connections to this rank, and reports: \"" + cause.substr(0, 400) + '"',
           cause.empty()},
          true);
  } else if (state_ == State::Active) {
    const Path* path = bound_->rails.onAddress(std::get<oob::EndpointAddress>(frame));
    if (std::optional<Failure> failure = path ? Watchdog::localFailureOf(*path) : std::nullopt)
      fail(std::move(*failure));
  }
}

// Nearly all of the direct protocol's packets are one whole Put.
void Session::onPacket(Path& path, const Envelope& envelope, Bytes records) {
  if (!reads_) return;
  heard_ = true;
  Record record;
  Bytes rest = records;
  const bool isWhole =
      records.size() == sizeof record && take(rest, record) && record.isWholePut() && !record.wantsAck;
  if (!isWhole || !bound_->connections.takeWhole(path, record)) return onRecords(path, envelope, records);
  path.count(record);
}

[[gnu::flatten]] void Session::onRecords(Path& path, const Envelope& envelope, Bytes records) try {
  const auto onRecord = [&](const Record& record, Bytes body) {
    if (record.isCounted() && path.count(record)) path.acknowledge(path.rail().control());
    if (record.kind > RecordKind::Overrun) return onSessionRecord(path, record, body);
    bound_->connections.onRecord(path, record, body);
  };
  if (!forEachRecord(records, onRecord)) rejectRecord();
  if (path.name().role == oob::PathRole::SmallIn) context_.worker.lastSmall = path.id();
  if (stream::Account* account = bound_->connections.account()) account->onLimit(envelope.creditLimit);
} catch (const Error& error) {
  drain({error.status(), error.what()}, false);
} catch (const std::bad_alloc&) {
  drain({Status::System, "out of memory"}, false);
}

void Session::onSessionRecord(Path& path, const Record& record, Bytes body) {
  WorkerContext& worker = context_.worker;
  switch (record.kind) {
    case RecordKind::Close:
      // So a peer that is closing need not wait for our tick.
      for (Rail& rail : bound_->rails) rail.acknowledge(rail.control());
      return bound_->connections.onRecord(path, record, body);
    case RecordKind::SendingTime:
      return path.rail().meter().onReport(record);
    case RecordKind::Ping:
      if (record.value != 0) path.rail().acknowledge(path.rail().control(), true);
      return;
    case RecordKind::Ack:
      if (Path* meant = worker.paths.find(record.connection); meant && &meant->context() == &path.context())
        meant->onAck(record);
      return;
    case RecordKind::Hello:
      return path.onHello();
    case RecordKind::Piece:
      if (!worker.landings.write(record, body, worker.coder)) rejectCode();
      return;
    default:
      if (stream::Account* account = bound_->connections.account()) account->onRecord(record);
  }
}

void Session::tick(Duration now, Duration step) {
  if (state_ == State::Active) {
    tickActive(now, step);
  } else if (state_ == State::Connecting && peerReport().state == PeerMonitor::State::Gone) {
    end();
  } else if (state_ == State::Draining) {
    tickDraining(step);
  }
  heard_ = false;
}

void Session::tickActive(Duration now, Duration step) {
  auto& [paths, peer, rails, connections, meter, watchdog] = *bound_;
  connections.tick();
  if (const uint32_t waits = context_.process.lastingWaits; std::exchange(lastingWaits_, waits) != waits) {
    for (Rail& rail : rails) rail.control().post({.kind = RecordKind::Ping, .wantsAck = true});
  }
  if (peer.settings().counters) meter.countTime();
  if (std::optional<Failure> failure = watchdog->tick(step, connections.isAwaited(), heard_))
    return fail(std::move(*failure));
  if (now < nextInspection_) return;
  nextInspection_ = now + 5 * kTick;
  paths.chunks.trim();
  if (stream::Account* account = connections.account()) account->inspect(now);
  meter.warnOfStall(now);
}

void Session::tickDraining(Duration step) {
  const Duration before = std::exchange(drainedFor_, heard_ ? Duration() : drainedFor_ + step);
  // A peer that has ended has closed its sockets behind their data.
  const auto hasSocket = [](const Path& path) { return path.rail().isTcp() && path.hasSocket(); };
  const bool expectsMore = bound_->peer.failure.peerEnded && bound_->rails.anyPath(hasSocket);
  const Duration timeout = context_.worker.settings.peerTimeoutOn(true);
  if (drainedFor_ >= (expectsMore ? timeout : peerReport().patience.suspicion())) return end();
  if (before < kWarning && drainedFor_ >= kWarning && hasRequests()) {
    log::warn(
        "waiting for %s: it has closed its connections, and its last data has not come; the job waits for up "
        "to "
        "%ld s (NCCL_NET_UCX_PEER_TIMEOUT)",
        bound_->peer.description.c_str(), secondsOf(timeout));
  }
}

// The first cause is the one that counts.
void Session::drain(Failure failure, bool readsOn) {
  reads_ &= readsOn;
  if (state_ == State::Connecting) return end();
  if (state_ != State::Active) return;
  if (!failure.peerEnded && !bound_->peer.warnedOfLoss && owesDelivery() &&
      !bound_->connections.isAwaited()) {
    log::warn("ended the connections with %s, which may not have received the last messages: %s",
              bound_->peer.description.c_str(), failure.reason.c_str());
  }
  if (!readsOn) monitor_->send(oob::Disconnect{routing_, failure.reason});
  bound_->peer.failure = std::move(failure);
  state_ = State::Draining;
  bound_->rails.forEachPath([](Path& path) { path.stopWriting(); });
}

void Session::fail(Failure failure) {
  drain(std::move(failure), false);
  end();
}

void Session::disconnect() {
  if (state_ == State::Active) monitor_->send(oob::Disconnect{routing_, {}});
  if (state_ == State::Active) bound_->peer.failure.peerEnded = true;
  end();
}

void Session::end() {
  if (std::exchange(state_, State::Closed) == State::Closed) return;
  if (bound_) {
    Peer& peer = bound_->peer;
    // As with NCCL's sockets, a receiver that has taken its last message may exit without a word.
    bound_->rails.close(peer.failure.peerEnded);
    bound_->connections.onSessionEnded();
    bound_->watchdog.reset();
    if (!bound_->rails.empty() && (!peer.failure.peerEnded || peer.usage.hasRequests()))
      peer.markFault("peer lost", bound_->rails.front().local().name, peer.failure.reason);
  }
  monitor_.reset();
}

void Session::addCounters(Duration now, SessionMeter::Carriers& carriers,
                          std::vector<telemetry::LinkCounters>& links) {
  using enum telemetry::LinkState;
  if (!bound_) return;
  const bool isLost = bound_->peer.usage.errors > 0 || !bound_->peer.failure.peerEnded;
  const bool isActive = state_ == State::Active;
  bound_->meter.addCounters(routing_.from, now,
                            isActive ? std::nullopt : std::optional(isLost ? Lost : Closed),
                            isActive && bound_->watchdog->report().seemsStopped(), carriers, links);
}

}  // namespace nccl_ucx::proto
