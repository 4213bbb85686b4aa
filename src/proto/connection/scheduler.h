#pragma once

#include <array>
#include <vector>

#include "proto/connection/striping.h"
#include "proto/path/rail.h"

namespace nccl_ucx::proto {

// Decides which path each part of one sender's messages takes.
class Scheduler {
 public:
  struct Cut {
    Path* path;
    uint32_t size;
    uint8_t rail;
  };
  using Cuts = std::array<Cut, kMaxRails * oob::kMaxParallelPaths>;

  // Opens the paths.
  Scheduler(const std::vector<Rail*>& rails, uint8_t flow);

  // The path for the whole of a message, or null if it is to be cut. `openBytes` counts all the connection's
  // open sends, and this one: a stream of small messages is bulk too.
  Path* wholePath(uint64_t openBytes) const {
    if (openBytes <= kLargestSmall) return &small_;
    return rails_.size() == 1 && firstRail_.pace().width() == oob::Width() ? &bulk_ : nullptr;
  }
  // The same where it is known not to be null.
  Path& plainPath(uint64_t openBytes) const { return openBytes <= kLargestSmall ? small_ : bulk_; }
  // Returns a message's stripes, in order.
  std::span<const Cut> cut(uint32_t size, uint64_t openBytes, Cuts& cuts);

  // A stripe counts towards its rail's backlog from the first of these calls to the second.
  void onQueued(const Stripe& stripe) { loads_[stripe.rail].backlog += stripe.size; }
  void onReleased(const Stripe& stripe) { loads_[stripe.rail].backlog -= stripe.size; }

 private:
  uint8_t leastLoadedRail();

  const std::vector<Rail*>& rails_;
  Rail& firstRail_;
  const uint8_t flow_;
  Path& small_;
  Path& bulk_;
  std::array<RailLoad, kMaxRails> loads_;
  std::array<size_t, kMaxRails> pathTurns_{};
  size_t railTurn_ = 0;
};

}  // namespace nccl_ucx::proto
