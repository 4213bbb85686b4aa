// What a communicator pins for itself.
#pragma once

#include "support/process.h"
#include "support/stream.h"

namespace nccl_ucx::test {

// With four connections each way that have carried deep streams. Their own buffers are not counted.
inline size_t pinnedAfterTraffic(Rank& rank, Net& net) {
  const Plan plan = steadyPlan(32, 12 * kKiB, 32);
  std::deque<Duplex> links;
  std::deque<Stream> streams;
  for (int i = 0; i < 4; ++i) {
    Duplex& link = links.emplace_back(net, rank.peer(), plan.slots);
    streams.emplace_back(link.sender, plan);
    streams.emplace_back(link.receiver, plan);
  }
  finishAll(streams);
  rank.barrier();
  for (Duplex& link : links) {
    link.sender.deregister();
    link.receiver.deregister();
  }
  const std::string status = readFile("/proc/self/status");
  const std::string_view field = "VmPin:";
  const size_t pinned = std::stoul(status.substr(status.find(field) + field.size())) * kKiB;
  rank.barrier();
  return pinned;
}

}  // namespace nccl_ucx::test
