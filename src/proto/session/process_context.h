#pragma once

#include <functional>

#include "proto/peer/peers.h"
#include "proto/recovery/link_events.h"
#include "proto/stream/credits.h"
#include "telemetry/counters.h"
#include "telemetry/fault.h"

namespace nccl_ucx::proto {

// What all the sessions of a process share.
struct ProcessContext {
  ProcessContext(uint64_t key, size_t eagerBudget, const TimeSource& clock)
      : time(clock), peers(key, clock), budget(eagerBudget) {}

  const TimeSource& time;
  Peers peers;
  stream::CreditBudget budget;
  // NCCL has aborted a transfer, or been told of an error, and has made no connection since.
  std::atomic<bool> isTroubled = false;
  // How many closes have lasted. Each has every session ping its peer.
  std::atomic<uint32_t> lastingWaits = 0;
  LinkEvents linkEvents;
  telemetry::Counters counters;
  std::function<void(const telemetry::Fault&)> onFault;  // while a trace is recorded
};

}  // namespace nccl_ucx::proto
