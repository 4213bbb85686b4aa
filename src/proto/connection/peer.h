#pragma once

#include <functional>
#include <string>

#include "base/text.h"
#include "oob/peer_info.h"
#include "proto/path/context.h"
#include "proto/path/stopwatch.h"
#include "telemetry/fault.h"

namespace nccl_ucx::proto {

class ConnectionEnd;

// What NCCL has asked of one session.
struct Usage {
  Usage(const TimeSource& time, bool isTimed) : sendWait(time, isTimed), receiveWait(time, isTimed) {}

  unsigned openSends = 0;  // that `test` has yet to report done
  unsigned openReceives = 0;
  Stopwatch sendWait;     // held for each send that waits for a buffer or for credits
  Stopwatch receiveWait;  // and for each receive that is not filled
  uint64_t errors = 0;    // that NCCL has been told of

  bool hasRequests() const { return openSends + openReceives > 0; }
};

// Why a session has ended.
struct Failure {
  Status status = Status::Remote;  // Status::System if the fault is this host's
  std::string reason;
  bool peerEnded = false;  // by itself, and not for a fault between us

  // "lost PEER: REASON"
  std::string text(const std::string& peer) const {
    return (status == Status::System ? "a failure on this host ended the connections with " : "lost ") +
           peer + ": " + reason;
  }
};

inline Failure noCarrierOn(const oob::PortInfo& port) {
  return {Status::System,
          "this host's port " + port.name + " has no carrier; check the cable, the optic and the switch"};
}

// What the connections of one session share.
struct Peer {
  const oob::PeerInfo info;
  PathContext& paths;
  Queue<ConnectionEnd>& polled;  // the worker's ends that wait for something which raises no event
  const std::function<void(const telemetry::Fault&)>& onFault;  // empty unless a trace is recorded
  Usage usage;
  std::string description{};  // names the peer and the ports at both ends
  Failure failure{};
  bool warnedOfLoss = false;  // once for all connections, since an abort takes hundreds at a time

  const Settings& settings() const { return paths.worker.settings; }
  std::string name() const { return formatted("%.64s:%u", info.host.c_str(), info.pid); }
  void markFault(const char* kind, const std::string& port, std::string text) const {
    if (onFault) onFault({kind, port, info.process, name(), std::move(text)});
  }
};

}  // namespace nccl_ucx::proto
