#pragma once

#include <deque>
#include <map>

#include "proto/connection/peer.h"
#include "proto/recovery/link_events.h"
#include "proto/recovery/probe.h"

namespace nccl_ucx::proto {

// Decides when a session's rails move to another link, and when they return. A move loses nothing, so a false
// alarm costs only time. Either side may start one. docs/dev/internals.md gives the rules.
class Failover {
 public:
  // `leads` is true at one end only.
  Failover(Peer& peer, LinkEvents& events, bool leads) : peer_(peer), events_(events), leads_(leads) {}
  Failover(const Failover&) = delete;
  Failover& operator=(const Failover&) = delete;
  ~Failover();

  // Tells rails apart by their links, alike at both ends.
  uint32_t groupOf(const std::vector<Link>& links) const;
  void add(Rail& rail);
  // Null if it is no probe's.
  Probe* findProbe(const oob::PathName& name);
  std::deque<Probe>& probes() { return probes_; }

  // Follows a move that the peer has started.
  void follow(Rail& rail, const oob::EndpointAddress& frame);
  // At each tick, for every rail, with the longest stall of its paths.
  void watch(Rail& rail, Duration quiet, Duration step, const Patience& patience);
  // Whether a new endpoint could help on its present link.
  bool isWorthRetrying(const Rail& rail) const;
  // A path of the rail has been given one, by either end.
  void onReopened(Rail& rail);

 private:
  struct History {
    std::vector<Probe*> probes;  // for each link
    Duration sinceMove{};
    Duration sinceChange{};  // a move, or a new endpoint
    std::optional<Duration> sinceReturn;
    std::optional<uint8_t> lastTried;  // in the present stall
    bool isOut = false;                // it has left home or reconnected, and has not delivered at home since
    unsigned flaps = 0;                // departures from home soon after a return
  };

  void moveElsewhere(Rail& rail, History& history);
  void move(Rail& rail, uint8_t link, uint64_t epoch);
  void report(Rail& rail, const Link& to);
  uint64_t nextEpoch(const Rail& rail) const { return (rail.position().epoch | 1) + 1 + leads_; }

  Peer& peer_;
  LinkEvents& events_;
  const bool leads_;
  std::deque<Probe> probes_;
  std::map<const Rail*, History> histories_;
};

}  // namespace nccl_ucx::proto
