#pragma once

#include <map>
#include <string>
#include <vector>

#include "telemetry/snapshot.h"

// The counters that a trace may hold beside its transfers. Times are in microseconds, on its process's clock.
namespace nccl_ucx::cli {

struct ProcessSample {
  double time = 0;
  uint64_t pausedTime = 0;
  telemetry::CpuCounts cpu;
  uint32_t cores = 0;
  uint64_t connectingTime = 0;
  uint64_t unconnectedTime = 0;
  uint64_t oldestTime = 0;  // of its oldest request; 0 if it has none
  bool oldestIsSend = false;
  uint32_t oldestPeer = 0;  // in TraceSamples::peers
};

struct PortSample {
  double time = 0;
  telemetry::NicCounts nic;
  uint64_t ownBytes = 0;  // this process's part of `nic.bytes`
};

struct LinkSample {
  double time = 0;
  telemetry::LinkState state{};
  telemetry::TcpCounts tcp;
};

// A link that moves to other ports starts a new series.
struct LinkSeries {
  std::string device;
  uint32_t peer = 0;  // in TraceSamples::peers
  std::string peerDevice;
  std::vector<LinkSample> samples;
};

struct TraceSamples {
  struct Peer {
    std::string process;
    std::string name;
  };

  // Each series is in order of time.
  std::vector<ProcessSample> process;
  std::map<std::string, std::vector<PortSample>> ports;
  std::vector<LinkSeries> links;
  std::vector<Peer> peers;
};

}  // namespace nccl_ucx::cli
