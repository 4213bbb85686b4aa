#include "proto/connection/scheduler.h"

#include <algorithm>

namespace nccl_ucx::proto {
namespace {

// On TCP a smaller stripe costs more in system calls than a helper thread saves.
constexpr uint32_t kSmallestParallel = 64 << 10;

}  // namespace

// On TCP small messages stay off the control path, on which the peer writes.
Scheduler::Scheduler(const std::vector<Rail*>& rails, uint8_t flow)
    : rails_(rails),
      firstRail_(*rails.front()),
      flow_(flow),
      small_(firstRail_.path(firstRail_.isTcp() ? oob::PathRole::SmallOut : oob::PathRole::Control)),
      bulk_(firstRail_.path(oob::PathRole::BulkOut, flow)) {
  float speeds = 0;
  for (size_t i = 0; i < rails.size(); ++i) {
    rails[i]->openFlow(flow);
    speeds += loads_[i].nominal =
        static_cast<float>(std::max(1U, std::min(rails[i]->local().speed, rails[i]->remote().speed)));
  }
  for (RailLoad& load : loads_) load.weight = load.nominal /= speeds;
  small_.open();
}

// Rails with equal loads take turns.
uint8_t Scheduler::leastLoadedRail() {
  const auto loadOf = [&](size_t rail) {
    return static_cast<float>(loads_[rail].backlog) / loads_[rail].weight;
  };
  size_t best = ++railTurn_ % rails_.size();
  for (size_t rail = 0; rail < rails_.size(); ++rail) {
    if (loadOf(rail) < loadOf(best)) best = rail;
  }
  return static_cast<uint8_t>(best);
}

std::span<const Scheduler::Cut> Scheduler::cut(uint32_t size, uint64_t openBytes, Cuts& cuts) {
  size_t count = 0;
  // Parallel paths take turns, and a message is cut only as finely as it takes to keep them all busy.
  const auto cutOnRail = [&](uint8_t rail, uint32_t share) {
    const std::vector<Path*>& parallel = rails_[rail]->parallel(flow_);
    if (share == 0 || (rails_[rail]->pace().width().helpers > 0 && size <= kSmallestParallel))
      return void(cuts[count++] = {&rails_[rail]->bulk(flow_), share, rail});
    const uint64_t toFillAll = (uint64_t{size} * parallel.size() + openBytes - 1) / openBytes;
    for (auto left = std::max<uint32_t>(1, std::min<uint64_t>(toFillAll, share / kSmallestParallel));
         left > 0; --left) {
      const uint32_t part = left == 1 ? share : share / left / kCutAlignment * kCutAlignment;
      cuts[count++] = {parallel[pathTurns_[rail]++ % parallel.size()], part, rail};
      share -= part;
    }
  };
  if (Path* whole = wholePath(openBytes)) {
    cuts[count++] = {whole, size, 0};
  } else if (rails_.size() == 1 || size < kSmallestStriped) {
    cutOnRail(leastLoadedRail(), size);
  } else {
    std::array<uint32_t, kMaxRails> shares{};
    shareAmongRails(size, std::span(loads_).first(rails_.size()), shares);
    for (size_t rail = 0; rail < rails_.size(); ++rail) {
      if (shares[rail] > 0) cutOnRail(static_cast<uint8_t>(rail), shares[rail]);
    }
  }
  return std::span(cuts).first(count);
}

}  // namespace nccl_ucx::proto
