#pragma once

#include "proto/recovery/rails.h"

namespace nccl_ucx::proto {

// Watches one session's paths. It keeps idle ones alive, gives a broken or stuck one a new endpoint, and says
// when the session is to end, and why. docs/dev/design.md gives the rules.
class Watchdog {
 public:
  Watchdog(Peer& peer, Rails& rails, PeerMonitor& monitor, uint64_t peerWorker)
      : peer_(peer),
        rails_(rails),
        monitor_(monitor),
        peerWorker_(peerWorker),
        report_(monitor.report(peerWorker)) {}

  // As of the last tick.
  const PeerMonitor::Report& report() const { return report_; }

  // `isAwaited` is whether NCCL waits for the peer, and `heard` whether a packet has come since the last
  // tick.
  std::optional<Failure> tick(Duration step, bool isAwaited, bool heard);
  static std::optional<Failure> localFailureOf(const Path& path);

 private:
  Duration timeoutOf(const Rail& rail) const { return peer_.settings().peerTimeoutOn(rail.isTcp()); }
  bool mayStillHearFrom(const Path& path) const;
  void ping(Rail& rail, bool isSuspect, bool isNeeded);
  bool isRetryDue(const Path& path) const;
  bool hasAnswered(Stall& stall);
  void retry(Path& path);
  std::optional<Failure> judge(Path& path, bool isNeeded);
  Failure explainStall(const Path& path) const;
  Failure orNoCarrier(const Rail& rail, Failure failure) const;

  Peer& peer_;
  Rails& rails_;
  PeerMonitor& monitor_;
  const uint64_t peerWorker_;
  PeerMonitor::Report report_;
  Duration runningFor_{};
  Duration unreachableFor_{};
  bool warned_ = false;
};

}  // namespace nccl_ucx::proto
