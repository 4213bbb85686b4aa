#pragma once

#include "ucx/p2p/control_plane.h"
#include "ucx/p2p/rail.h"

namespace nccl_ucx::ucx::p2p {

// Finds out whether a link works, by pings on a path of its own. That path opens only when it is first
// wanted.
class Probe {
 public:
  Probe(PathContext& context, Path::Owner& owner, Peer& peer, const Link& link)
      : transport_(context.transport), rail_(context, owner, peer, {link}, 0, oob::PathName::kProbeGroup) {}

  Rail& rail() { return rail_; }

  // Keeps it at work for the next tick. An urgent one tries again sooner.
  void want(bool urgently) { need_ = std::max(need_, urgently ? Need::Urgent : Need::Patient); }
  // `nextEpoch` is for a new attempt.
  void tick(Clock::time_point now, ControlPlane& control, uint32_t nextEpoch);
  // Since when it has answered every ping; empty unless it does so now.
  std::optional<Clock::time_point> goodSince(Clock::time_point now) const;

 private:
  enum class Need : uint8_t { None, Patient, Urgent };

  Transport& transport_;
  Rail rail_;
  Need need_ = Need::None;
  bool pinged_ = false;
  Clock::time_point waitingSince_;  // the last ping, or the last attempt to connect
  std::optional<Clock::time_point> goodSince_;
};

}  // namespace nccl_ucx::ucx::p2p
