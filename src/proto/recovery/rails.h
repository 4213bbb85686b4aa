#pragma once

#include <deque>
#include <optional>

#include "proto/recovery/failover.h"

namespace nccl_ucx::proto {

// The rails of one session, with their probes under failover.
class Rails {
 public:
  Rails(Peer& peer, LinkEvents& events, const oob::Routing& routing)
      : peer_(peer), events_(events), routing_(routing) {}

  auto begin() { return rails_.begin(); }
  auto end() { return rails_.end(); }
  bool empty() const { return rails_.empty(); }
  Rail& front() { return rails_.front(); }
  // Null without failover.
  Failover* failover() { return failover_ ? &*failover_ : nullptr; }

  // Those of a new connection, which it adds if need be.
  std::vector<Rail*> forConnection(const oob::Accept& accept, bool sends);
  // Returns the path that has taken it, if any.
  const Path* onAddress(const oob::EndpointAddress& frame);
  // With `countsAsSent`, what TCP has been given does.
  void close(bool countsAsSent);

  template <class Visitor>
  void forEachPath(Visitor visit) {
    for (Rail& rail : rails_) std::ranges::for_each(rail.paths(), visit);
    if (!failover_) return;
    for (Probe& probe : failover_->probes()) visit(probe.rail().control());
  }
  template <class Predicate>
  bool anyPath(Predicate holds) {
    return std::ranges::any_of(rails_, [&](Rail& rail) { return std::ranges::any_of(rail.paths(), holds); });
  }

 private:
  Rail* find(const oob::PathName& name);
  void describe();

  Peer& peer_;
  LinkEvents& events_;
  const oob::Routing routing_;
  std::deque<Rail> rails_;
  std::optional<Failover> failover_;
};

}  // namespace nccl_ucx::proto
