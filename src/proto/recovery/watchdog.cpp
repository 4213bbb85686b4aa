#include "proto/recovery/watchdog.h"

#include "base/log.h"
#include "base/text.h"

namespace nccl_ucx::proto {
namespace {

using State = PeerMonitor::State;

Failure processEnded() {
  return {Status::Remote, "its process has ended", true};
}

}  // namespace

std::optional<Failure> Watchdog::tick(Duration step, bool isAwaited, bool heard) {
  const uint64_t generation = std::exchange(report_, monitor_.report(peerWorker_)).generation;
  if (generation != report_.generation) rails_.forEachPath([](Path& path) { path.repeatAddress(); });
  runningFor_ = report_.state == State::Running ? runningFor_ + step : Duration();
  const bool isGone = report_.state == State::Gone;
  const bool isNeeded =
      isAwaited || rails_.anyPath([](const Path& path) { return path.writer().isNeeded(); });
  // The kernel of a peer that has exited goes on delivering what it had called sent.
  const bool blames = isNeeded && !report_.seemsStopped() && !(isGone && heard);

  Duration longest{};
  for (Rail& rail : rails_) {
    Duration quiet{};
    for (Path& path : rail.paths()) {
      const Duration before = path.stall.quiet;
      path.stall.update(path, step, report_.isResponsive(), blames);
      if (!isNeeded) path.stall.blamed = {};
      const Duration suspicion = report_.patience.suspicion();
      if (before < suspicion && path.stall.quiet >= suspicion && report_.silence == Duration())
        monitor_.ask();
      quiet = std::max(quiet, path.stall.quiet);
    }
    longest = std::max(longest, quiet);
    rail.acknowledge(rail.control());
    rail.widen();
    // The byte counts must be back before the peer timeout, however long the round trip has grown.
    ping(rail, quiet >= std::min<Duration>(report_.patience.suspicion(), timeoutOf(rail) / 4), isNeeded);
    if (rail.local().failover) rails_.failover()->watch(rail, quiet, step, report_.patience);
    for (Path& path : rail.paths()) {
      if (isRetryDue(path) && hasAnswered(path.stall)) retry(path);
    }
  }
  if (Failover* failover = rails_.failover()) {
    for (Probe& probe : failover->probes()) probe.tick(step, report_);
  }
  // A receiver whose sender has yet to open a path has only the control socket to go by.
  const bool isUnopened =
      isNeeded && !rails_.empty() && rails_.front().control().state() == Path::State::Unused;
  if (isUnopened || longest >= report_.patience.grace()) monitor_.watch();
  if (longest < kWarning && std::exchange(warned_, false))
    log::info("%s answers again", peer_.description.c_str());

  if (isGone && !rails_.anyPath([&](const Path& path) { return mayStillHearFrom(path); }))
    return processEnded();
  for (Rail& rail : rails_) {
    for (Path& path : rail.paths()) {
      if (std::optional<Failure> failure = judge(path, isNeeded)) return failure;
    }
  }
  unreachableFor_ = isUnopened && report_.unreachableFor > Duration() ? unreachableFor_ + step : Duration();
  if (!isUnopened || unreachableFor_ < timeoutOf(rails_.front())) return std::nullopt;
  return orNoCarrier(rails_.front(), {Status::Remote, report_.reason()});
}

// A firewall too can refuse the control socket. But a process that ends closes its sockets behind their data,
// and its queue pairs answer no more.
bool Watchdog::mayStillHearFrom(const Path& path) const {
  if (path.rail().isTcp()) return path.hasSocket();
  return &path == &path.rail().control() && path.state() == Path::State::Open &&
         path.stall.quiet < report_.patience.grace() / 2;
}

// Data is its own probe, so only a path with nothing unanswered is pinged to keep it alive. In a stall the
// peer is asked for its byte counts too, since a record can take minutes on a slow link.
void Watchdog::ping(Rail& rail, bool isSuspect, bool isNeeded) {
  Path& control = rail.control();
  const RecordLog& log = control.writer().log();
  Duration interval = rail.isTcp() ? timeoutOf(rail) / 10 : Duration::max();
  // Whatever has cut one socket has probably cut the idle ones too.
  const Duration mostIdle = isSuspect && rail.isTcp() ? std::min<Duration>(interval, 2 * kGrace) : interval;
  for (Path& path : rail.paths()) {
    if (&path != &control && !path.name().isIncoming() && path.state() == Path::State::Open &&
        path.stall.idle >= mostIdle)
      path.post({RecordKind::Ping});
  }
  if (isNeeded) interval = std::min(interval, rail.local().failover ? Duration(kSuspicion) : kGrace);
  if (report_.state == State::Gone) interval = {};
  const bool isDue = isSuspect || (!control.isWaiting() && control.stall.idle >= interval);
  if (!isDue || control.state() != Path::State::Open || log.acknowledged() < control.stall.lastPing) return;
  control.post({.kind = RecordKind::Ping, .wantsAck = true, .value = isSuspect});
  control.stall.lastPing = log.posted();
}

bool Watchdog::isRetryDue(const Path& path) const {
  const Stall& stall = path.stall;
  const Rail& rail = path.rail();
  if (stall.quiet == Duration() || (!rail.local().canResume() && path.state() != Path::State::Offered))
    return false;
  const Duration wait = report_.patience.grace() - kGrace + std::min<Duration>(kGrace, timeoutOf(rail) / 4);
  if (path.state() == Path::State::Broken)
    return stall.untried >= std::min<Duration>(kTick * ((1 << stall.retries) - 1), wait);
  if (path.state() != Path::State::Open) return stall.untried >= wait * (1 << std::min(stall.retries, 2U));
  // Only over a working control path can the peer tell of the bytes that it gets. A new endpoint would waste
  // those of the record under way.
  const bool isHeard = &path == &rail.control() || rail.control().stall.quiet < report_.patience.suspicion();
  return isHeard && stall.untried >= wait * (1 << stall.retries) && 2 * stall.quiet >= stall.invested;
}

// A new endpoint discards what the old one's kernel holds, which a peer that has exited could not send again.
bool Watchdog::hasAnswered(Stall& stall) {
  if (!stall.question) stall.question = monitor_.ask();
  return report_.answered >= *stall.question && report_.state == State::Running;
}

void Watchdog::retry(Path& path) {
  Rail& rail = path.rail();
  const bool replaces = path.state() != Path::State::Offered;
  if (replaces && rail.local().failover && !rails_.failover()->isWorthRetrying(rail)) return;
  if (replaces && path.hasBeenOpen()) {
    if (rail.local().failover) rails_.failover()->onReopened(rail);
    if (path.stall.retries == 0) {
      log::info("reconnecting to %s: %s", peer_.description.c_str(),
                path.error() ? path.error()->what() : "nothing passes on one of the paths");
    }
  }
  path.retry();
}

// A path that has never worked lacks what this host is unlikely to have later.
std::optional<Failure> Watchdog::localFailureOf(const Path& path) {
  if (path.state() != Path::State::Broken || !path.error() || path.error()->status() != Status::System)
    return std::nullopt;
  const Rail& rail = path.rail();
  const bool isFirstTry = !path.hasBeenOpen() && path.attempt() == 0 && rail.position().epoch == 0;
  if (path.name().group == oob::PathName::kProbeGroup || path.isDispensable() ||
      (!isFirstTry && rail.local().canResume()))
    return std::nullopt;
  return Failure{Status::System, path.error()->what()};
}

std::optional<Failure> Watchdog::judge(Path& path, bool isNeeded) {
  const Rail& rail = path.rail();
  if (std::optional<Failure> failure = localFailureOf(path)) return failure;
  // An error is often the first sign of a peer that has ended.
  if (path.state() == Path::State::Broken && path.error() && !rail.local().canResume() &&
      (hasAnswered(path.stall) || report_.state != State::Running))
    return report_.state == State::Gone ? processEnded()
                                        : orNoCarrier(rail, {Status::Remote, path.error()->what()});
  if (path.stall.blamed >= timeoutOf(rail)) return explainStall(path);
  if (!isNeeded || path.stall.quiet < kWarning) return std::nullopt;
  if (report_.state != State::Running) {
    monitor_.warnIfOut(peerWorker_, peer_.description, timeoutOf(rail));
  } else if (runningFor_ >= kWarning && report_.isResponsive() && !std::exchange(warned_, true)) {
    log::warn("waiting for %s: %s; the job waits for up to %ld s (NCCL_NET_UCX_PEER_TIMEOUT)",
              peer_.description.c_str(), explainStall(path).reason.c_str(), secondsOf(timeoutOf(rail)));
  }
  return std::nullopt;
}

Failure Watchdog::explainStall(const Path& path) const {
  const Rail& rail = path.rail();
  if (path.error() && path.error()->status() == Status::System) return {Status::System, path.error()->what()};
  const std::string route = formatted("from %s to its %.64s", rail.position().link().local.name.c_str(),
                                      rail.position().link().remote.name.c_str());
  const long time = secondsOf(path.stall.blamed);
  const bool controlPasses = rail.control().stall.quiet < report_.patience.suspicion();
  std::string reason;
  if (!report_.isResponsive()) {
    reason =
        formatted("nothing has passed %s for %ld s, and %s", route.c_str(), time, report_.reason().c_str());
  } else if (path.writer().awaitsLargePacket() &&
             (rail.local().canResume() ? path.stall.smallOnesPass : controlPasses)) {
    reason = formatted(
        "small packets pass %s, but large ones have not for %ld s; check the MTU of both hosts and of the "
        "switches between them",
        route.c_str(), time);
  } else {
    reason = formatted(
        "its process answers, but nothing has passed %s for %ld s; check the link, the firewall, the routes "
        "and, "
        "on RoCE, NCCL_IB_GID_INDEX",
        route.c_str(), time);
    if (path.error()) reason += std::string(" (") + path.error()->what() + ")";
  }
  return orNoCarrier(rail, {Status::Remote, reason});
}

Failure Watchdog::orNoCarrier(const Rail& rail, Failure failure) const {
  const oob::PortInfo& port = rail.position().link().local;
  return peer_.paths.worker.transport.hasCarrier(port.index) ? std::move(failure) : noCarrierOn(port);
}

}  // namespace nccl_ucx::proto
