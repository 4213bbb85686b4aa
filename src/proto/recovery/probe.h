#pragma once

#include "proto/path/rail.h"
#include "proto/peer/peer_monitor.h"

namespace nccl_ucx::proto {

// Finds out whether a link works, by pings on a path of its own. That path opens only when it is first
// wanted.
class Probe {
 public:
  Probe(PathContext& context, const Link& link) : rail_(context, {link}, 0, oob::PathName::kProbeGroup) {}

  Rail& rail() { return rail_; }

  // Keeps it at work for the next tick. An urgent one tries again sooner.
  void want(bool urgently) { need_ = std::max(need_, urgently ? Need::Urgent : Need::Patient); }
  void tick(Duration step, const PeerMonitor::Report& peer);
  // For how long it has answered every ping; zero unless it does so now.
  Duration goodFor() const { return goodFor_; }

 private:
  enum class Need : uint8_t { None, Patient, Urgent };

  void ping();

  Rail rail_;
  Need need_ = Need::None;
  std::optional<uint64_t> firstPing_;  // since it has been wanted
  Duration goodFor_{};
};

}  // namespace nccl_ucx::proto
