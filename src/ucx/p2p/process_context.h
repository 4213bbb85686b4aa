#pragma once

#include <functional>

#include "base/text.h"
#include "oob/peer_info.h"
#include "telemetry/counters.h"
#include "telemetry/fault.h"
#include "ucx/p2p/credits.h"
#include "ucx/p2p/link_events.h"

namespace nccl_ucx::ucx::p2p {

// What all the sessions of a process share.
struct ProcessContext {
  ProcessContext(size_t eagerBudget, const TimeSource& clock) : budget(eagerBudget), time(clock) {}

  void markFault(const char* name, const std::string& port, const oob::PeerInfo& peer,
                 std::string text) const {
    if (onFault)
      onFault(
          {name, port, peer.process, formatted("%.64s:%u", peer.host.c_str(), peer.pid), std::move(text)});
  }

  CreditBudget budget;
  const TimeSource& time;
  LinkEvents linkEvents;
  telemetry::Counters counters;
  std::function<void(const telemetry::Fault&)> onFault;  // while a trace is recorded
};

}  // namespace nccl_ucx::ucx::p2p
