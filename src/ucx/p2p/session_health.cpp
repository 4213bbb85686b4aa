// How a session is watched, and how it ends.

#include <algorithm>

#include "base/log.h"
#include "base/text.h"
#include "ucx/p2p/session.h"

namespace nccl_ucx::ucx::p2p {
namespace {

using std::chrono::milliseconds;

constexpr milliseconds kInspectionInterval{500};
// A window takes several round trips to open again, so a sender keeps its credits through a pause this long.
constexpr int kIdleRoundTrips = 32;
// A path whose acknowledgement is this late is suspect, and the peer is then asked whether it runs.
constexpr milliseconds kSuspicionTime{300};
// Once the control socket is lost, the peer has at least this long to answer on a data path.
constexpr milliseconds kProofTime{800};
constexpr milliseconds kRedialTime{1000};
// An exiting peer's listener may outlast its other sockets, and then only the second redial is refused.
constexpr milliseconds kNewsTime = kRedialTime + milliseconds(400);
// Once a path has stalled for three peer timeouts, this much of the peer running without a pause will do.
constexpr milliseconds kShortRunTime{2000};
// A peer that leaves a ping unanswered for this long is stopped, or cut off.
constexpr milliseconds kStoppedTime{1200};
// With the time that cancelling takes, this keeps an abort under two seconds.
constexpr milliseconds kAbortTime{1400};

long secondsOf(Clock::duration time) {
  return static_cast<long>(std::chrono::floor<std::chrono::seconds>(time).count());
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

template <class Visitor>
void Session::forEachPath(Visitor visit) {
  for (Rail& rail : rails_) {
    for (Path& path : rail.paths()) visit(path);
  }
  if (failover_) failover_->forEachProbePath(visit);
}

void Session::repeatAddresses() {
  forEachPath([](Path& path) { path.repeatAddress(); });
}

void Session::tick(Clock::time_point now) {
  const bool heard = std::exchange(heardSinceTick_, false);
  if (heard) lastHeard_ = now;
  quietTicks_ = heard ? 0 : quietTicks_ + 1;
  switch (state_) {
    case State::Connecting:
      control_.tick(now, {});
      if (control_.holdsNone()) state_ = State::Closed;
      return;
    case State::Active:
      return tickActive(now);
    case State::Draining:
      return tickDraining(now);
    case State::Closed:
      return;
  }
}

// A busy job has many stalled paths, and pinging each of them often would add to its load.
Clock::duration Session::pingInterval() const {
  return std::max<Clock::duration>(Clock::duration(context_.settings.peerTimeout) / 32, kSuspicionTime);
}

// When a large job starts, its paths wait their turn to open, and pings would make that wait longer. So such
// a path draws only one early on, which tells whether the peer has stopped. They are rare in the middle of
// any stall, and the one at the timeout decides.
bool Session::isPingDue(const Path& path, Clock::time_point now) const {
  const Clock::duration timeout = context_.settings.peerTimeout;
  const Clock::duration stalled = path.stalledFor(now);
  if (path.state() != Path::State::Open && stalled < timeout / 4)
    return !control_.hasAnsweredSince(now - stalled);
  return !control_.hasAnsweredSince(now - std::max(pingInterval(), std::min(stalled / 2, timeout - stalled)));
}

void Session::tickActive(Clock::time_point now) {
  if (control_.tick(now, peer_->info.controlAddresses)) repeatAddresses();
  watchControlSocket(now);

  // Data is its own probe. A side that only waits has none to send, and so pings.
  const bool waits = peer_->openSends + peer_->openReceives > 0 || control_.outage();
  const bool probes = waits && now - lastProbe_ >= pingInterval();
  if (probes || !waits) lastProbe_ = now;
  if (context_.settings.counters) countTime(now);
  for (Rail& rail : rails_) {
    rail.acknowledge();
    Path& control = rail.control();
    if (probes && control.state() == Path::State::Open && !control.isWaiting())
      control.post({.kind = RecordKind::Ping});
    watchPaths(rail, now);
  }
  if (failover_ && state_ == State::Active) failover_->tickProbes(now);
  if (peer_->openSends > 0) {
    for (ConnectionEnd* end : ends_) end->tick();
  }
  if (now >= nextInspection_) inspect(now);
}

// The loss of the control socket alone ends nothing: the session goes on for as long as a data path answers.
void Session::watchControlSocket(Clock::time_point now) {
  const std::optional<ControlPlane::Outage>& outage = control_.outage();
  if (!outage) return outageProbes_.clear();
  // An answer from before a refusal may have been the peer's last.
  const bool asksAgain = outage->refused && !probedSinceRefusal_ && outageProbes_.empty();
  if (outage->age == Clock::duration::zero() || asksAgain) {
    outageProbes_.clear();  // of an outage that has ended since the last tick
    probedAtAge_ = outage->age;
    probedSinceRefusal_ = outage->refused;
    for (Rail& rail : rails_) {
      outageProbes_.push_back(rail.control().nextRecord());
      rail.control().post({.kind = RecordKind::Ping});
    }
  }
  for (size_t rail = 0; rail < outageProbes_.size(); ++rail) {
    if (rails_[rail].control().hasAcknowledged(outageProbes_[rail])) outageProbes_.clear();
  }
  const bool wasClosed = outage->loss.kind == oob::Channel::Loss::Kind::Closed;
  // A socket's time counts from its last keepalive, up to a third of the timeout before the outage. That
  // holds for a reset too, which is what the peer's kernel sends when its end times out. Under failover the
  // paths may be reset with the socket, and return with it.
  const Clock::duration timeout = context_.settings.peerTimeout;
  const Clock::duration limitUnlessRefused = kProofTime + timeout / 3 + kRedialTime;
  Clock::duration limit = outage->refused ? kProofTime : limitUnlessRefused;
  if (!outage->refused && wasClosed && failover_) limit = std::max(limit, timeout);
  if (outageProbes_.empty() || outage->age - probedAtAge_ < limit) return;
  const bool hasAnswered = probedAtAge_ > Clock::duration::zero();
  if (!wasClosed && !hasAnswered) return fail(Status::Remote, outage->loss.reason);
  if (!outage->refused)
    return fail(Status::Remote, "it closed its control socket, and its host has not answered since");
  // A peer that was out of reach for that long may have given up on our data, so a close must still warn.
  const auto wasInReach = [&](Rail& rail) { return rail.control().stalledFor(now) < limitUnlessRefused; };
  const bool mayHaveGivenUp = hasAnswered && std::ranges::none_of(rails_, wasInReach);
  drain(mayHaveGivenUp ? Evidence::Certain : Evidence::PeerEnded, Status::Remote, "its process has ended");
}

// A stopped peer acknowledges nothing either, so only the time counts in which it answers pings.
void Session::watchPaths(Rail& rail, Clock::time_point now) {
  const std::optional<Clock::time_point> controlStalled = rail.control().checkStall(now);
  std::optional<Clock::time_point> longest;
  for (Path& path : rail.paths()) {
    const std::optional<Clock::time_point> since =
        &path == &rail.control() ? controlStalled : path.checkStall(now);
    if (!since) continue;
    longest = std::min(*since, longest.value_or(now));
    if (now - *since < (failover_ ? kSuspicionTime : pingInterval())) continue;
    if (failover_ || isPingDue(path, now)) control_.ping(now);
    Clock::duration time = control_.runTimeSince(*since);
    if (!control_.outage()) time += kSuspicionTime;
    const Clock::duration timeout = context_.settings.peerTimeout;
    if (time >= timeout || (now - *since >= 3 * timeout && time >= kShortRunTime))
      return failStalled(rail, path, !controlStalled || now - *controlStalled < kStoppedTime);
  }
  if (rail.local().failover && state_ == State::Active) failover_->watch(rail, longest, now);
}

void Session::failStalled(const Rail& rail, const Path& path, bool smallOnesPass) {
  const char* ours = rail.position().link().local.name.c_str();
  const char* theirs = rail.position().link().remote.name.c_str();
  const long timeout = secondsOf(context_.settings.peerTimeout);
  if (const std::optional<Error>& error = path.lastError(); error && error->status() == Status::System) {
    fail(Status::System, error->what());
  } else if (const std::optional<ControlPlane::Outage>& outage = control_.outage()) {
    fail(Status::Remote, formatted("nothing has passed from %s to its %.64s for %ld s, and %s", ours, theirs,
                                   timeout, outage->loss.reason.c_str()));
  } else if (smallOnesPass && path.awaitsLargePacket()) {
    fail(Status::Remote, formatted("small packets pass from %s to its %.64s, but large ones have not for %ld "
                                   "s; check the MTU of both "
                                   "hosts and of the switches between them",
                                   ours, theirs, timeout));
  } else {
    fail(
        Status::Remote,
        formatted(
            "its process answers, but nothing has passed from %s to its %.64s for %ld s; check the link, the "
            "firewall, the routes and, on RoCE, NCCL_IB_GID_INDEX",
            ours, theirs, timeout));
  }
}

void Session::inspect(Clock::time_point now) {
  nextInspection_ = now + kInspectionInterval;
  if (std::exchange(receivedAtInspection_, peer_->received.messages) == peer_->received.messages) {
    peer_->unexpected.trim();
  }
  if (rails_.empty()) return;
  if (failover_) forEachPath([](Path& path) { path.trim(); });
  Path& control = rails_.front().control();
  if (now >= nextCreditReturn_) {
    nextCreditReturn_ = now + kIdleRoundTrips * peer_->roundTrip;
    if (const uint32_t unused = peer_->credits.takeUnused())
      control.post({.kind = RecordKind::CreditReturn, .value = unused});
  }
  if (peer_->window.hasNews()) control.post({.kind = RecordKind::Credit});
  if (context_.settings.stallWarning.count() > 0) reportStall(now);
}

std::optional<ConnectionEnd::Wait> Session::oldestWait(Clock::time_point now) {
  std::optional<ConnectionEnd::Wait> oldest;
  if (peer_ && peer_->openSends + peer_->openReceives > 0) {
    for (ConnectionEnd* end : ends_) end->findOldestWait(now, oldest);
  }
  return oldest;
}

void Session::reportStall(Clock::time_point now) {
  const std::optional<ConnectionEnd::Wait> oldest = oldestWait(now);
  const bool stalled = oldest && now - oldest->since >= context_.settings.stallWarning;
  if (std::exchange(warnedOfStall_, stalled) || !stalled) return;
  const std::string text = formatted(
      "a %s of %u bytes has waited %ld s for %s: %s", telemetry::isSend(oldest->awaited) ? "send" : "receive",
      oldest->size, secondsOf(now - oldest->since), peer_->description.c_str(), causeOf(oldest->awaited));
  log::warn(
      "%s. `nccl-ucx top` shows what each rank waits for; NCCL_NET_UCX_STALL_WARNING=0 silences this warning",
      text.c_str());
  markFault("stall", text);
}

// Good enough for the counters. A close must be sure, since it gives up on data.
bool Session::seemsStopped(Clock::time_point now) const {
  return control_.silence(now) >= kStoppedTime && control_.hostAnswers();
}

void Session::markFault(const char* name, std::string text) const {
  if (!rails_.empty())
    context_.process.markFault(name, rails_.front().local().name, peer_->info, std::move(text));
}

void Session::onPathError(Path& path, Status status, const std::string& what) {
  if (status == Status::System) return fail(status, what);
  drain(Evidence::PathError, status,
        formatted("UCX reports \"%s\" on %s", what.c_str(), findRail(path.name())->local().name.c_str()));
}

void Session::fail(Status status, const std::string& reason) {
  drain(Evidence::Certain, status, reason);
}

void Session::drain(Evidence evidence, Status status, const std::string& reason) {
  if (state_ == State::Connecting) state_ = State::Closed;
  if (state_ == State::Closed || (state_ == State::Draining && evidence <= evidence_)) return;
  evidence_ = evidence;
  // A fault of this host's stays the cause, whatever follows from it.
  if (peer_->failureStatus != Status::System) {
    peer_->failureStatus = status;
    peer_->failure = reason;
  }
  if (std::exchange(state_, State::Draining) == State::Draining) return;
  for (const Rail& rail : rails_) {
    const oob::PortInfo& port = rail.position().link().local;
    const bool mayBeTheLink =
        evidence == Evidence::Certain || (evidence == Evidence::PathError && !port.isTcp());
    if (status != Status::Remote || !mayBeTheLink || context_.transport.hasCarrier(port.index)) continue;
    peer_->failureStatus = Status::System;
    peer_->failure =
        "this host's port " + port.name + " has no carrier; check the cable, the optic and the switch";
  }
  drainingSince_ = lastDrainingTick_ = context_.process.time.now();
  quietTicks_ = 0;
  forEachPath([](Path& path) { path.stopWriting(); });
  if (evidence == Evidence::PathError || evidence == Evidence::Certain)
    control_.send(oob::Disconnect{{}, peer_->failure});
}

// A broken path is often the first sign of a peer that has finished. But a firewall can reset the sockets of
// a live one too, so only a refused redial shows that it has ended.
void Session::askIfPeerEnded(Clock::time_point now) {
  if (evidence_ != Evidence::PathError) return;
  if (control_.tick(now, peer_->info.controlAddresses)) control_.send(oob::Disconnect{{}, peer_->failure});
  const std::optional<ControlPlane::Outage>& outage = control_.outage();
  if (!outage) return control_.ping(now);
  if (outage->refused) drain(Evidence::PeerEnded, Status::Remote, "its process has ended");
}

bool Session::awaitsNewsOfPeer() const {
  const std::optional<ControlPlane::Outage>& outage = control_.outage();
  // Requests have waited long enough for a host that is silent.
  const bool isSilent = outage && outage->loss.kind != oob::Channel::Loss::Kind::Closed;
  if (isSilent && peer_->openSends + peer_->openReceives > 0) return false;
  return evidence_ == Evidence::PathError && drainingFor_ < kNewsTime &&
         !control_.hasAnsweredSince(drainingSince_);
}

// The kernel of a peer that has exited goes on delivering what it had called sent, and closes each socket
// behind its data. So the TCP paths are read to their ends, unless the control path, which is the oldest, has
// not ended: then a forked child of the peer's keeps its sockets open.
void Session::tickDraining(Clock::time_point now) {
  drainingFor_ += std::min<Clock::duration>(now - std::exchange(lastDrainingTick_, now), kLateTick);
  askIfPeerEnded(now);
  if (awaitsNewsOfPeer()) return;
  bool controlEnded = false;
  bool someMayBringData = false;
  forEachPath([&](const Path& path) {
    const oob::PathRole role = path.name().role;
    controlEnded |= role == oob::PathRole::Control && path.state() >= Path::State::Broken;
    someMayBringData |=
        path.state() == Path::State::Open && (role == oob::PathRole::Small || role == oob::PathRole::BulkIn);
  });
  const bool readsOn =
      evidence_ < Evidence::PeerAborted && controlEnded && someMayBringData && rails_.front().local().isTcp();
  if (readsOn ? now - std::max(lastHeard_, drainingSince_) >= context_.settings.peerTimeout
              : quietTicks_ >= 2) {
    close();
    if (evidence_ >= Evidence::PeerAborted || peer_->openSends + peer_->openReceives > 0)
      markFault("peer lost", peer_->failure);
  }
}

void Session::close() {
  state_ = State::Closed;
  forEachPath([](Path& path) { path.close(); });
  failover_.reset();
  for (ConnectionEnd* end : ends_) end->onSessionEnded();
}

void Session::disconnect() {
  if (state_ == State::Active) control_.send(oob::Disconnect{});
  close();
}

void Session::beginClose(ConnectionEnd& end) {
  if (end.hasRequests() && closing_ == Closing::Orderly) closing_ = Closing::Aborting;
  end.close();
}

bool Session::wouldWarnOfLoss(const ConnectionEnd& end) const {
  return closing_ == Closing::Orderly && evidence_ != Evidence::PeerEnded && !peer_->warnedOfLoss &&
         end.owesDelivery();
}

// A slow link, or an outage, must not cost the last messages of a job that is ending well.
bool Session::shouldAwaitClose(const ConnectionEnd& end, Clock::time_point since,
                               Clock::time_point now) const {
  // The wait for news counts ticks, and those stop when the process exits.
  if (state_ == State::Draining)
    return wouldWarnOfLoss(end) && awaitsNewsOfPeer() &&
           now - drainingSince_ < kNewsTime + context_.settings.peerTimeout;
  if (state_ != State::Active || closing_ == Closing::GivenUp) return false;
  if (!end.isMemoryInUse() && !end.owesDelivery()) return false;
  if (closing_ == Closing::Aborting) return control_.silence(now) < kStoppedTime && now - since < kAbortTime;
  return !control_.isPeerStopped(now);
}

void Session::endClose(ConnectionEnd& end) {
  if (end.isMemoryInUse()) {
    fail(Status::Remote, "this rank aborted its transfers, and the peer did not confirm the abort in time");
    close();
  } else if (end.owesDelivery() && state_ == State::Active) {
    if (std::exchange(closing_, Closing::GivenUp) == Closing::Orderly) {
      log::info("%s is stopped, so the close does not wait for it to confirm the last messages",
                peer_->description.c_str());
    }
  } else if (wouldWarnOfLoss(end)) {
    closing_ = Closing::GivenUp;
    log::warn("closed the connections with %s, which may not have received the last messages: %s",
              peer_->description.c_str(), peer_->failure.c_str());
  }
}

}  // namespace nccl_ucx::ucx::p2p
