#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "telemetry/kernel_counts.h"

// A process's live counters, as the plugin publishes them and `nccl-ucx top` reads them. Times are in
// microseconds.
namespace nccl_ucx::telemetry {

// Of the memfd that holds them.
inline constexpr const char* kCountersName = "nccl-ucx-counters";
inline constexpr size_t kLongestJobId = 64;

// Counts that only grow. A message that is striped counts on the port that carries its end.
struct Totals {
  static constexpr bool kIsCounts = true;
  uint64_t sentBytes = 0;
  uint64_t sentMessages = 0;
  uint64_t sentStripes = 0;
  uint64_t receivedBytes = 0;
  uint64_t receivedMessages = 0;
  uint64_t sentWireBytes = 0;  // what those bytes took after compression
  uint64_t receivedWireBytes = 0;
  uint64_t sendingTime = 0;    // in which data was on its way to the peer
  uint64_t receivingTime = 0;  // the same from the peer, by the peer's account
  // These two are of the peer as a whole, so each port of a fused device counts them.
  uint64_t pendingTime = 0;   // in which a request was not done
  uint64_t peerWaitTime = 0;  // the part of that in which the peer had not posted its side
  uint64_t ackSamples = 0;    // how many stripes were timed until their acknowledgement
  uint64_t ackTime = 0;       // the sum of those times
  uint64_t failovers = 0;
  uint64_t errors = 0;
  TcpCounts tcp{};
};

// From best to worst.
enum class LinkState : uint8_t {
  Up,
  Closed,       // the peer has closed its connections, or exited, and nothing was lost
  FailedOver,   // its traffic is on another port than its own
  PeerStopped,  // the peer's host answers, and its process does not
  Stalled,      // nothing has been acknowledged for seconds
  NoCarrier,
  Lost,
};

// Scripts and traces rely on these.
inline const char* nameOf(LinkState state) {
  constexpr std::array kNames{"up", "closed", "failedOver", "peerStopped", "stalled", "noCarrier", "lost"};
  return state > LinkState::Lost ? "unknown" : kNames[static_cast<size_t>(state)];
}

// What a request that is not done waits for.
enum class Awaited : uint8_t { Nothing, PeerReceive, PeerSend, Acknowledgement, RestOfMessage };

inline bool isSend(Awaited awaited) {
  return awaited == Awaited::PeerReceive || awaited == Awaited::Acknowledgement;
}

struct PendingRequest {
  Awaited awaited = Awaited::Nothing;
  uint32_t size = 0;
  uint64_t age = 0;

  static void fields(auto& wire, auto& self) { wire(self.awaited, self.size, self.age); }
};

// One communicator's traffic between one of our ports and one of a peer's.
struct LinkCounters {
  uint64_t id = 0;  // unique in the process
  uint64_t communicator = 0;
  uint64_t time = 0;  // of this count, on the host's monotonic clock
  uint64_t peerProcess = 0;
  uint32_t peerPid = 0;
  std::string peerHost;
  std::string port;  // the two that carry the traffic now
  std::string peerPort;
  std::string homePort;  // ours, but for a failover
  std::string homePeerPort;
  bool isTcp = false;

  Totals totals;
  std::vector<uint32_t> recentAckTimes;  // the newest last
  LinkState state = LinkState::Up;
  std::string failure;  // why it is lost
  uint16_t openPaths = 0;
  uint16_t connectingPaths = 0;
  uint16_t brokenPaths = 0;
  PendingRequest oldest;  // with this peer

  static void fields(auto& wire, auto& self) {
    wire(self.id, self.communicator, self.time, self.peerProcess, self.peerPid, self.peerHost, self.port,
         self.peerPort, self.homePort, self.homePeerPort, self.isTcp, self.totals, self.recentAckTimes,
         self.state, self.failure, self.openPaths, self.connectingPaths, self.brokenPaths, self.oldest);
  }
};

// The process that is counted or traced.
struct Origin {
  std::string host;
  uint32_t pid = 0;
  uint64_t process = 0;
  int32_t rank = -1;  // the launcher's, if it tells; NCCL does not tell a plugin its own
  std::string job{};  // its id, if it has one
  int32_t size = 0;   // how many ranks the launcher has started, if it tells

  static void fields(auto& wire, auto& self) {
    wire(self.host, self.pid, self.process, self.rank, self.job, self.size);
  }
};

struct Snapshot {
  Origin origin;
  std::map<std::string, Totals> ports;  // by name; these include the links that have closed
  std::vector<LinkCounters> links;
  uint64_t pausedTime = 0;  // in which a progress thread was due, and did not run
  // These two are on the host's monotonic clock.
  uint64_t started = 0;
  uint64_t connectingSince = 0;  // 0 if no connection is being made

  uint64_t connectingTime(uint64_t now) const {
    return connectingSince == 0 ? 0 : now - std::min(connectingSince, now);
  }
  uint64_t unconnectedTime(uint64_t now) const {
    return connectingSince == 0 && ports.empty() ? now - std::min(started, now) : 0;
  }
};

std::string encode(const Snapshot& snapshot);
// Empty if the bytes are not whole, as when they were read during a write. Bytes after the end are ignored.
// Throws if another release wrote them in a format of its own.
std::optional<Snapshot> decodeSnapshot(std::string_view bytes);

}  // namespace nccl_ucx::telemetry
