// What a communicator pins for itself.
#pragma once

#include "support/process.h"
#include "support/stream.h"

namespace nccl_ucx::test {

// With four connections each way that have carried deep streams. Their own buffers are not counted.
// With relaxed ordering UCX may register each page twice, and the kernel then counts it twice.
inline size_t pinnedAfterTraffic(Rank& rank, Net& net) {
  const Plan plan = steadyPlan(32, 12 * kKiB, 32);
  std::deque<Sender> senders;
  std::deque<Receiver> receivers;
  std::deque<Stream> streams;
  // One at a time, since NCCL's own `connect` waits for the peer's `accept`.
  for (int i = 0; i < 8; ++i) {
    if (i % 2 == rank.index()) {
      streams.emplace_back(senders.emplace_back(net.connectTo(rank.peer()), plan.slots), plan);
    } else {
      streams.emplace_back(receivers.emplace_back(net.acceptFrom(rank.peer()), plan.slots), plan);
    }
  }
  finishAll(streams);
  rank.barrier();
  for (Sender& sender : senders) sender.deregister();
  for (Receiver& receiver : receivers) receiver.deregister();
  const std::string status = readFile("/proc/self/status");
  const std::string_view field = "VmPin:";
  const size_t pinned = std::stoul(status.substr(status.find(field) + field.size())) * kKiB;
  rank.barrier();
  return pinned;
}

}  // namespace nccl_ucx::test
