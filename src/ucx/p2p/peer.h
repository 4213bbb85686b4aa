#pragma once

#include <chrono>
#include <string>

#include "base/settings.h"
#include "oob/peer_info.h"
#include "ucx/p2p/process_context.h"
#include "ucx/p2p/stopwatch.h"
#include "ucx/p2p/unexpected_pool.h"

namespace nccl_ucx::ucx::p2p {

struct Traffic {
  uint64_t messages = 0;
  uint64_t bytes = 0;

  void count(uint32_t size) {
    ++messages;
    bytes += size;
  }
};

// What the connections of one session share.
struct Peer {
  Peer(oob::PeerInfo about, const Settings& chosen, ProcessContext& process)
      : info(std::move(about)),
        settings(chosen),
        credits(info.credits),
        window(settings.eagerWindow, process.budget),
        unexpected(window.largest()),
        time(process.time),
        sendWait(time, settings.counters),
        receiveWait(time, settings.counters) {}

  const oob::PeerInfo info;
  const Settings& settings;
  std::string description;  // names the peer and the ports at both ends
  std::chrono::microseconds roundTrip{};

  SendCredits credits;
  ReceiveWindow window;
  UnexpectedPool unexpected;
  bool needsCredits = false;  // a send has been refused some

  unsigned openSends = 0;  // that `test` has yet to report done
  unsigned openReceives = 0;
  Traffic sent;
  Traffic received;
  const TimeSource& time;
  Stopwatch sendWait;     // held for each send that waits for a CTS or for credits
  Stopwatch receiveWait;  // and for each buffer that is not filled
  uint64_t errors = 0;    // that NCCL has been told of

  // Why the session has ended, or is about to.
  Status failureStatus = Status::Ok;
  std::string failure;
  bool warnedOfLoss = false;  // once for all connections, since an abort takes hundreds at a time
};

}  // namespace nccl_ucx::ucx::p2p
