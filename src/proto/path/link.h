#pragma once

#include <vector>

#include "oob/peer_info.h"

namespace nccl_ucx::proto {

// One of our ports and one of the peer's.
struct Link {
  oob::PortInfo local;
  oob::PortInfo remote;
};

// Which link a rail is on. Without failover it has only one.
struct Position {
  const Link& link() const { return links[current]; }
  bool isHome() const { return current == home; }

  const std::vector<Link> links;  // all those of its connections, in their order
  const uint8_t home;
  uint8_t current = home;
  // Twice the number of moves. One side adds 1 to those that it starts, so two at once never tie.
  uint64_t epoch = 0;
};

}  // namespace nccl_ucx::proto
