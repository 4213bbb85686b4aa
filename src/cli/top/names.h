#pragma once

#include <array>

#include "cli/top/process.h"

// The names that scripts see. They are a promise.
namespace nccl_ucx::cli::top {

inline const char* nameOf(telemetry::Awaited awaited) {
  constexpr std::array kNames{"nothing", "peerReceive", "peerSend", "acknowledgement", "restOfMessage"};
  return awaited > telemetry::Awaited::RestOfMessage ? "unknown" : kNames[static_cast<size_t>(awaited)];
}

// "network" or "peer", whichever took more of the interval. Null if the link has hardly been waited for.
inline const char* mainWaitOf(const Link& link) {
  if (link.state == LinkState::Stalled || link.state == LinkState::NoCarrier) return "network";
  if (link.state == LinkState::PeerStopped) return "peer";
  if (std::max(link.networkShare(), link.peerShare()) < 0.1) return nullptr;
  return link.networkShare() >= link.peerShare() ? "network" : "peer";
}

}  // namespace nccl_ucx::cli::top
