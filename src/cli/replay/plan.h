#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace nccl_ucx::cli {

// A replay keeps two orders. On a connection, messages go in the recorded order. In a process, a send waits
// for every message that had arrived there before it was posted, which keeps the job's chains of cause and
// effect but none of its computation.
struct PlannedMessage {
  uint32_t size = 0;
  uint32_t capacity = 0;
  int tag = 0;
  bool endsGroup = false;  // the last buffer of its irecv
  uint32_t arrival = 0;    // its place among all that its receiver got
  uint32_t awaited = 0;    // how many of its sender's arrivals it waits for
  uint32_t expected = 0;   // how many of its receiver's come before it is looked for
};

// A ring with a slot for each message that was in flight at once.
struct Slots {
  std::vector<uint64_t> offsets;
  uint64_t bytes = 0;

  uint64_t offsetOf(size_t place) const { return offsets[place % offsets.size()]; }
};

struct PlannedEnd {
  int rank = 0;
  std::string device;
  Slots slots;
};

struct PlannedConnection {
  PlannedEnd sender;
  PlannedEnd receiver;
  std::vector<PlannedMessage> messages;  // in the sender's order
  std::vector<uint32_t> receiveOrder;    // their indices, in the receiver's
  int largestGroup = 1;
};

struct PlannedRank {
  std::string file;
  size_t arrivals = 0;
};

// A stretch of a replay. Connections are opened before it and closed after it, while the clock stands still.
struct Phase {
  std::vector<size_t> opens;  // indices of connections
  std::vector<size_t> finishes;
};

struct ReplayPlan {
  std::vector<PlannedRank> ranks;
  std::vector<PlannedConnection> connections;
  std::vector<Phase> phases;
  uint64_t mostBytes = 0;         // of memory, in any phase
  uint64_t skippedTransfers = 0;  // recorded at one end only
  double recordedSeconds = 0;     // first post to last completion, in the process that took longest
};

}  // namespace nccl_ucx::cli
