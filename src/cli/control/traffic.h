#pragma once

#include "cli/control/connections.h"

namespace nccl_ucx::cli {

// As in NCCL, a connection's buffer is a ring of equal slots, and a receive offers its whole slot. The
// smallest is that of the LL protocol.
constexpr uint64_t slotBytes(uint64_t messageBytes) {
  constexpr uint64_t kUnit = 64 << 10;
  return messageBytes <= kUnit ? kUnit : (messageBytes + kUnit - 1) / kUnit * kUnit;
}

// Plays one side of `run`, polling as NCCL's proxy thread does. Both sides need a connection each way.
Timing runTraffic(Network& network, const Connections& connections, const Run& run);

inline constexpr int kBurstDepth = 8;

// Plays one rank's part in `burst`.
void runBurst(Network& network, const Connections& connections, const Burst& burst);

}  // namespace nccl_ucx::cli
