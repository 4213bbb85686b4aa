#pragma once

#include <map>

#include "proto/recovery/watchdog.h"
#include "proto/session/connections.h"

namespace nccl_ucx::proto {

// What one session tells of its waits: to `nccl-ucx top`, and in a warning if one lasts.
class SessionMeter {
 public:
  // Of the ports, so that one update of the counters reads sysfs once for each.
  using Carriers = std::map<int, bool>;

  SessionMeter(Peer& peer, Rails& rails, Connections& connections)
      : peer_(peer), rails_(rails), connections_(connections) {}

  // At each tick.
  void countTime();
  void warnOfStall(Duration now);
  // Adds one for each rail. `ended` is the state of them all if the session has ended.
  void addCounters(const oob::SessionId& session, Duration now, std::optional<telemetry::LinkState> ended,
                   bool peerSeemsStopped, Carriers& carriers, std::vector<telemetry::LinkCounters>& links);

 private:
  telemetry::LinkState stateOf(const Rail& rail, bool peerSeemsStopped, Carriers& carriers) const;

  Peer& peer_;
  Rails& rails_;
  Connections& connections_;
  std::optional<Clock::time_point> lastCounted_;
  bool warnedOfStall_ = false;
};

}  // namespace nccl_ucx::proto
