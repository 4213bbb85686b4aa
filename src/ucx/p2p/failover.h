#pragma once

#include <deque>
#include <map>

#include "ucx/p2p/probe.h"

namespace nccl_ucx::ucx::p2p {

// Decides when a session's rails reconnect, move to another link, and return. A move loses nothing, so a
// false alarm costs only time. Either side may start one. docs/failover.md gives the rules.
class Failover {
 public:
  Failover(PathContext& context, Path::Owner& owner, Peer& peer, ControlPlane& control,
           ProcessContext& process);
  Failover(const Failover&) = delete;
  Failover& operator=(const Failover&) = delete;
  ~Failover();

  // Tells rails apart by their links, alike at both ends.
  uint32_t groupOf(const std::vector<Link>& links) const;
  void add(Rail& rail);
  // Null if it is no probe's.
  Rail* findProbe(const oob::PathName& name);
  template <class Visitor>
  void forEachProbePath(Visitor visit) {
    for (Probe& probe : probes_) visit(probe.rail().control());
  }

  // Follows a move that the peer has started. False if the frame is of an epoch that has passed.
  bool follow(Rail& rail, const oob::EndpointAddress& frame, Clock::time_point now);
  // At each tick: the first for every rail, with the longest stall of its paths, and then the second.
  void watch(Rail& rail, std::optional<Clock::time_point> stalledSince, Clock::time_point now);
  void tickProbes(Clock::time_point now);

 private:
  struct History {
    std::vector<Probe*> probes;  // for each link
    Clock::time_point lastMove;
    std::optional<Clock::time_point> lastReturn;
    std::optional<uint8_t> lastTried;  // in the present stall
    bool isOut = false;                // it has left home or reconnected, and has not delivered at home since
    unsigned flaps = 0;                // departures from home soon after a return
    unsigned strikes = 0;  // moves, one soon after another, away from a link that answered its probe
  };

  std::optional<uint8_t> chooseLink(const Rail& rail, History& history, Clock::time_point stalledSince,
                                    Clock::time_point now);
  void considerReturn(Rail& rail, History& history, Clock::time_point now);
  void move(Rail& rail, uint8_t link, uint32_t epoch, Clock::time_point now);
  uint32_t nextEpoch(const Rail& rail) const { return (rail.position().epoch | 1) + 1 + leads_; }

  PathContext& context_;
  Path::Owner& owner_;
  Peer& peer_;
  ControlPlane& control_;
  ProcessContext& process_;
  const bool leads_;  // true at one end only
  std::deque<Probe> probes_;
  std::map<const Rail*, History> histories_;
};

}  // namespace nccl_ucx::ucx::p2p
