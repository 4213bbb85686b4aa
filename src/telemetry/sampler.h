#pragma once

#include <unordered_map>

#include "telemetry/snapshot.h"

namespace nccl_ucx::telemetry {

// Writes a process's counters, and the kernel's, as trace events. A link gets one only when it has changed.
class Sampler {
 public:
  // `now` is on the snapshot's clock, and `timestamp` is the same time as the trace gives it.
  std::string describe(const Snapshot& snapshot, uint64_t now, const std::string& timestamp);

 private:
  std::unordered_map<uint64_t, std::pair<uint64_t, LinkState>> told_;  // each link's packets and state
};

}  // namespace nccl_ucx::telemetry
