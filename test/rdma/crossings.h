// Counts how often a message crosses the network, by making each crossing slow. That count holds on hardware
// too.
#pragma once

#include <algorithm>

#include "rdma/netem.h"
#include "support/comm.h"

namespace nccl_ucx::test {

// From rank 0's isend to rank 1's `done`, with the receive posted long before, in units of the delay. A busy
// machine can only add to it, so the least of a few tries counts. Both ranks get the counts.
inline std::vector<double> countCrossings(Rank& rank, Net& net, const std::vector<size_t>& sizes) {
  using Clock = std::chrono::steady_clock;
  constexpr int kTries = 3;
  constexpr auto kDelay = 100ms;
  net.useDevice(rank.index());
  const Slots slots{1, std::ranges::max(sizes)};
  std::optional<Sender> sender;
  std::optional<Receiver> receiver;
  if (rank.index() == 0) sender.emplace(net.connectTo(1), slots);
  if (rank.index() == 1) receiver.emplace(net.acceptFrom(0), slots);

  const auto timeOne = [&](size_t size, Seconds settling) {
    if (receiver) {
      Request request = receiver->receive({size});
      rank.signal(0);
      request.wait();
      rank.tell(0, Clock::now());
      return rank.hear<Seconds>(0);
    }
    rank.await(1);
    sleepFor(settling);
    const Clock::time_point start = Clock::now();
    sender->send({size}).wait();
    const Seconds time = rank.hear<Clock::time_point>(1) - start;
    rank.tell(1, time);
    return time;
  };
  for (const size_t size : sizes) timeOne(size, 0s);  // wires up

  std::optional<Netem> delayed;
  if (sender) delayed.emplace("lo veth0 veth1", "delay " + std::to_string(kDelay.count()) + "ms");
  rank.barrier();
  std::vector<double> counts;
  for (const size_t size : sizes) {
    Seconds least = 1h;
    for (int i = 0; i < kTries; ++i) least = std::min(least, timeOne(size, 1.5 * kDelay));
    counts.push_back(least / kDelay);
  }
  delayed.reset();
  rank.barrier();
  return counts;
}

}  // namespace nccl_ucx::test
