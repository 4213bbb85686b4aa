#include "ucx/p2p/scheduler.h"

namespace nccl_ucx::ucx::p2p {
namespace {

// From here on, the kernel's send buffer limits a socket. UCX refills one only once a third of it is free,
// where NCCL's Socket transport keeps it full, so a connection takes two sockets to keep up.
constexpr std::chrono::milliseconds kLongRoundTrip{2};

}  // namespace

Scheduler::Scheduler(const std::vector<Rail*>& rails, uint8_t flow, std::chrono::microseconds roundTrip)
    : small_(&rails.front()->small()), isTcp_(rails.front()->local().isTcp()) {
  paths_.push_back(small_);
  float speeds = 0;
  for (Rail* rail : rails) {
    rail->control().open();
    const oob::PortInfo& port = rail->local();
    BulkPaths& bulk = bulk_.emplace_back(BulkPaths{&rail->path(oob::PathRole::BulkOut, flow), {}});
    paths_.push_back(bulk.first);
    for (uint16_t i = 0; i < port.parallelPaths; ++i) {
      Path* path = bulk.parallel.emplace_back(&rail->path(oob::PathRole::BulkOut, flow, i + port.isTcp()));
      if (path != bulk.first) paths_.push_back(path);
    }
    hasHelpers_ |= port.isTcp() && !bulk.parallel.empty();
    if (port.isTcp() && bulk.parallel.empty() && roundTrip >= kLongRoundTrip) {
      const auto secondFlow = static_cast<uint8_t>((flow + oob::kMaxFlows / 2) % oob::kMaxFlows);
      bulk.parallel = {bulk.first, paths_.emplace_back(&rail->path(oob::PathRole::BulkOut, secondFlow))};
    }
    mostStripes_ += std::max<size_t>(1, bulk.parallel.size());
    const auto speed = static_cast<float>(std::max(1U, std::min(port.speed, rail->remote().speed)));
    loads_.push_back({speed});
    speeds += speed;
  }
  for (RailLoad& load : loads_) load.weight = load.nominal /= speeds;
  for (Path* path : paths_) path->open();
}

// Rails with equal loads take turns.
uint8_t Scheduler::leastLoadedRail() {
  const auto loadOf = [&](size_t rail) {
    return static_cast<float>(loads_[rail].backlog) / loads_[rail].weight;
  };
  size_t best = ++turn_ % loads_.size();
  for (size_t rail = 0; rail < loads_.size(); ++rail) {
    if (loadOf(rail) < loadOf(best)) best = rail;
  }
  return static_cast<uint8_t>(best);
}

}  // namespace nccl_ucx::ucx::p2p
