#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "cli/host/trace_samples.h"

namespace nccl_ucx::cli {

// One send, or one buffer of a receive.
struct Transfer {
  double start = 0;  // microseconds, on its process's clock
  double end = 0;
  uint64_t group = 0;  // its request's place in the connection's posting order
  uint32_t index = 0;  // its place in that request
  uint32_t size = 0;
  uint32_t wireSize = 0;
  uint32_t capacity = 0;
  int tag = 0;
};

// One end of a connection.
struct TracedEnd {
  std::string connection;  // the same at both ends
  bool sends = false;
  std::string peer;  // the other end's Trace::process
  std::string peerName;
  std::string device;
  std::vector<Transfer> transfers;  // in the file's order
};

// A failover, a link that came back, a lost peer or a stall.
struct TracedFault {
  double time = 0;  // microseconds, on its process's clock
  std::string name;
  std::string device;
  std::string peerName;
  std::string text;
};

// What one process recorded.
struct Trace {
  std::string file;
  std::string process;
  std::string host;
  int64_t pid = 0;
  std::optional<int> rank;  // the launcher's
  int size = 0;             // likewise; 0 if unknown
  std::string job;
  std::map<int64_t, TracedEnd> ends;
  std::vector<TracedFault> faults;
  TraceSamples samples;
  bool cutShort = false;
  bool lostEvents = false;
};

// Streams the file, keeping only what a replay or a report needs. Throws with the cause if it is not a trace
// of ours.
Trace readTrace(const std::string& file);

}  // namespace nccl_ucx::cli
