#pragma once

#include <algorithm>
#include <array>
#include <vector>

#include "ucx/p2p/rail.h"
#include "ucx/p2p/striping.h"

namespace nccl_ucx::ucx::p2p {

// The paths of one sender, and which of them each part of a message takes.
class Scheduler {
 public:
  // Opens the paths.
  Scheduler(const std::vector<Rail*>& rails, uint8_t flow, std::chrono::microseconds roundTrip);

  // Every path that a stripe may be on.
  const std::vector<Path*>& paths() const { return paths_; }
  size_t mostStripes() const { return mostStripes_; }
  bool hasHelpers() const { return hasHelpers_; }

  // Calls add(path, rail, size) for each stripe of the message, in order. `openBytes` counts all the
  // connection's open sends, and this one.
  template <class Adder>
  void cut(const OutgoingMessage& message, uint64_t openBytes, Adder add);

  // A stripe counts towards its rail's backlog from the first of these calls to the second.
  void onQueued(const Stripe& stripe) { loads_[stripe.rail].backlog += stripe.size; }
  void onReleased(const Stripe& stripe) { loads_[stripe.rail].backlog -= stripe.size; }

 private:
  struct BulkPaths {
    Path* first;
    std::vector<Path*> parallel;  // empty if the first carries all
    size_t turn = 0;
  };

  // On TCP a smaller stripe costs more in system calls than a helper thread saves.
  static constexpr uint32_t kSmallestParallel = 64 << 10;

  uint8_t leastLoadedRail();
  template <class Adder>
  void cutOnRail(uint8_t rail, uint32_t size, const OutgoingMessage& message, uint64_t openBytes, Adder add);

  Path* const small_;
  const bool isTcp_;
  std::vector<BulkPaths> bulk_;  // for each rail
  std::vector<RailLoad> loads_;
  std::vector<Path*> paths_;
  size_t mostStripes_ = 0;
  size_t turn_ = 0;
  bool hasHelpers_ = false;
};

template <class Adder>
void Scheduler::cut(const OutgoingMessage& message, uint64_t openBytes, Adder add) {
  // A stream of small messages is bulk too. A two-way socket is reset if either side exits, which drops what
  // waits in its kernel, so nothing may wait there behind another message.
  if (openBytes <= kLargestSmall && (!isTcp_ || !small_->isWaiting())) return add(*small_, 0, message.size);
  if (mostStripes_ == 1 && !hasHelpers_) return add(*bulk_[0].first, 0, message.size);
  if (bulk_.size() == 1 || message.size < kSmallestStriped) {
    return cutOnRail(leastLoadedRail(), message.size, message, openBytes, add);
  }
  std::array<uint32_t, kMaxRails> sizes{};
  shareAmongRails(message.size, loads_, sizes);
  for (size_t rail = 0; rail < bulk_.size(); ++rail) {
    if (sizes[rail] > 0) cutOnRail(static_cast<uint8_t>(rail), sizes[rail], message, openBytes, add);
  }
}

// Parallel paths take turns, and a message is cut only as finely as it takes to keep them all busy.
template <class Adder>
void Scheduler::cutOnRail(uint8_t rail, uint32_t size, const OutgoingMessage& message, uint64_t openBytes,
                          Adder add) {
  BulkPaths& bulk = bulk_[rail];
  const bool staysOnThisThread =
      hasHelpers_ && (message.size <= kSmallestParallel || message.memory->staging);
  if (bulk.parallel.empty() || staysOnThisThread || size == 0) return add(*bulk.first, rail, size);
  const uint64_t toFillAll = (uint64_t{message.size} * bulk.parallel.size() + openBytes - 1) / openBytes;
  auto left =
      static_cast<uint32_t>(std::max<uint64_t>(1, std::min<uint64_t>(toFillAll, size / kSmallestParallel)));
  for (; left > 0; --left) {
    const uint32_t part = left == 1 ? size : size / left / kCutAlignment * kCutAlignment;
    add(*bulk.parallel[bulk.turn++ % bulk.parallel.size()], rail, part);
    size -= part;
  }
}

}  // namespace nccl_ucx::ucx::p2p
