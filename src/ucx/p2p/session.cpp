// A session's connections and records. session_health.cpp has how it is watched, and how it ends.

#include "ucx/p2p/session.h"

#include <algorithm>
#include <cinttypes>

#include "base/log.h"
#include "base/text.h"

namespace nccl_ucx::ucx::p2p {

Session::Session(SessionContext& context, oob::SessionId self, uint64_t peerWorker)
    : context_(context), control_(context.dialer, self) {
  control_.aimAt({peerWorker, 0});
}

Session::~Session() = default;

void Session::bind(oob::SessionId peer, const oob::PeerInfo& info,
                   const std::shared_ptr<oob::Channel>& channel) {
  peer_.emplace(info, context_.settings, context_.process);
  control_.aimAt(peer);
  control_.use(channel);
  peer_->roundTrip = control_.roundTrip();
  state_ = State::Active;
}

void Session::requireActive() const {
  if (state_ == State::Active) return;
  if (!peer_)
    throw Error(Status::Remote, "the peer closed all its connections while this one was being made");
  const bool isLocal = peer_->failureStatus == Status::System;
  throw Error(peer_->failureStatus,
              (isLocal ? "a failure on this host ended the connections with " : "lost ") +
                  peer_->description + ": " + peer_->failure);
}

Rail* Session::findRail(const oob::PathName& name) {
  const auto found = std::ranges::find_if(rails_, [&](const Rail& rail) { return rail.has(name); });
  return found != rails_.end() ? &*found : failover_ ? failover_->findProbe(name) : nullptr;
}

std::vector<Rail*> Session::railsFor(const oob::Accept& accept, bool sends) {
  std::vector<Link> links;
  for (const auto* list : {&accept.rails, &accept.standby}) {
    for (const oob::RailInfo& ports : *list) {
      Link& link =
          links.emplace_back(sends ? Link{ports.sender, ports.receiver} : Link{ports.receiver, ports.sender});
      // A TCP endpoint to its own worker has a second socket inside UCX, which stays open for late puts.
      if (link.local.isTcp() && routing().from.worker == routing().to.worker) link.local.canPut = false;
    }
  }
  Path::Owner& owner = *this;
  const bool failsOver = links.front().local.failover;
  if (failsOver && !failover_) failover_.emplace(context_, owner, *peer_, control_, context_.process);
  const uint32_t group = failsOver ? failover_->groupOf(links) : 0;

  std::vector<Rail*> found;
  for (size_t home = 0; home < accept.rails.size(); ++home) {
    const auto& [local, remote] = links[home];
    Rail* rail = findRail({.localPort = local.index, .remotePort = remote.index, .group = group});
    if (!rail) {
      rail = failsOver ? &rails_.emplace_back(context_, owner, *peer_, links, home, group)
                       : &rails_.emplace_back(context_, owner, *peer_, std::vector{links[home]}, 0, group);
      if (failsOver) failover_->add(*rail);
      describe();
      log::detail("rail to %s over %s/%s; a round trip takes %ld us",
                  oob::nameOf(peer_->info, remote).c_str(), local.transport.c_str(), local.name.c_str(),
                  static_cast<long>(peer_->roundTrip.count()));
    }
    found.push_back(rail);
  }
  return found;
}

void Session::describe() {
  const auto list = [&](auto textOf) {
    std::vector<std::string> texts;
    for (const Rail& rail : rails_) {
      if (std::ranges::count(texts, textOf(rail)) == 0) texts.push_back(textOf(rail));
    }
    return joined(texts, "+");
  };
  peer_->description =
      formatted("%.64s (%.128s, process %u) from %s to its %.128s", peer_->info.host.c_str(),
                list([](const Rail& rail) { return rail.remote().ip; }).c_str(), peer_->info.pid,
                list([](const Rail& rail) { return rail.local().name; }).c_str(),
                list([](const Rail& rail) { return rail.remote().name; }).c_str());
}

std::unique_ptr<Sender> Session::addSender(const oob::Accept& accept) {
  requireActive();
  auto sender =
      std::make_unique<Sender>(context_.ends, *peer_, railsFor(accept, true), accept.receiver, accept.flow);
  ends_.insert(sender.get());
  peer_->warnedOfLoss = false;
  closing_ = Closing::Orderly;
  return sender;
}

std::unique_ptr<Receiver> Session::addReceiver(const oob::Accept& accept) {
  requireActive();
  auto receiver = std::make_unique<Receiver>(context_.ends, *peer_, railsFor(accept, false));
  ends_.insert(receiver.get());
  peer_->warnedOfLoss = false;
  closing_ = Closing::Orderly;
  return receiver;
}

void Session::remove(ConnectionEnd& end) {
  ends_.erase(&end);
  if (!ends_.empty()) return;
  const Traffic sent = std::exchange(peer_->sent, {});
  const Traffic received = std::exchange(peer_->received, {});
  log::info("closed %s: sent %" PRIu64 " messages (%" PRIu64 " bytes), received %" PRIu64
            " messages (%" PRIu64 " bytes), %s path",
            peer_->description.c_str(), sent.messages, sent.bytes, received.messages, received.bytes,
            rails_.front().local().direct ? "direct" : "tagged");
}

void Session::onFrame(const oob::Frame& frame, const std::shared_ptr<oob::Channel>& channel,
                      Clock::time_point now) {
  if (const auto* address = std::get_if<oob::EndpointAddress>(&frame)) {
    onAddress(*address, now);
  } else if (const auto* ping = std::get_if<oob::Ping>(&frame)) {
    if (control_.onPing(*ping, channel, now) && state_ == State::Active) repeatAddresses();
  } else if (const auto* disconnect = std::get_if<oob::Disconnect>(&frame)) {
    if (disconnect->cause.empty())
      return drain(Evidence::PeerEnded, Status::Remote, "it has closed all its connections");
    drain(
        Evidence::PeerAborted, Status::Remote,
        "it dropped its connections to this rank, and reports: \"" + disconnect->cause.substr(0, 400) + '"');
  }
}

void Session::onAddress(const oob::EndpointAddress& frame, Clock::time_point now) try {
  const oob::PathName name = frame.path.mirrored();
  Rail* rail = state_ == State::Active ? findRail(name) : nullptr;
  if (!rail || (rail->local().failover && !failover_->follow(*rail, frame, now))) return;
  rail->path(name.role, name.flow, name.index).onAddress(frame);
} catch (const Error& error) {
  drain(error.status() == Status::System ? Evidence::Certain : Evidence::PathError, error.status(),
        error.what());
}

void Session::onPacket(Path& path, const Envelope& envelope, Bytes records) try {
  if (state_ == State::Draining && evidence_ == Evidence::Certain) return;
  heardSinceTick_ = true;
  if (!forEachRecord(records, [&](const Record& record, Bytes body) { onRecord(path, record, body); })) {
    throw Error(Status::Remote, "it sent a malformed packet");
  }
  if (peer_->credits.raiseLimit(envelope.creditLimit) && std::exchange(peer_->needsCredits, false)) {
    for (ConnectionEnd* end : ends_) end->onCredits();
  }
} catch (const Error& error) {
  fail(error.status(), error.what());
} catch (const std::bad_alloc&) {
  fail(Status::System, "out of memory");
}

void Session::onRecord(Path& path, const Record& record, Bytes body) {
  if (isCounted(record)) path.countReceived();
  if (record.kind > RecordKind::Close) return onSessionRecord(path, record);
  if (record.wantsAck) path.acknowledge(findRail(path.name())->control());
  ConnectionEnd* end = context_.ends.find(record.connection);
  if (end && &end->peer() == &*peer_) return end->onRecord(path, record, body);
  // The connection has been closed here.
  if (record.kind == RecordKind::Eager) peer_->window.release(creditsFor(record.body));
  if (record.kind == RecordKind::Open) path.post({.kind = RecordKind::Close, .connection = record.value});
}

void Session::onSessionRecord(Path& path, const Record& record) {
  switch (record.kind) {
    case RecordKind::CreditRequest:
      peer_->window.grow();
      if (peer_->window.hasNews()) path.post({.kind = RecordKind::Credit});
      return;
    case RecordKind::CreditReturn:
      return peer_->window.shrink(record.value);
    case RecordKind::SendingTime:
      return path.meter().onReport(record);
    case RecordKind::Ping:
      return findRail(path.name())->acknowledge();
    case RecordKind::Ack:
      if (Path* acknowledged = context_.paths.find(record.connection);
          acknowledged && &acknowledged->owner() == this) {
        acknowledged->onAck(record.value);
      }
      return;
    case RecordKind::Hello:
      return path.onHello();
    default:
      return;
  }
}

}  // namespace nccl_ucx::ucx::p2p
