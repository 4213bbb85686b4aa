#pragma once

#include <string>

#include "telemetry/counts.h"

// What the kernel counts of NICs, sockets and processes. The command reads it for itself, and the plugin for
// a trace. Whatever a kernel or a driver lacks counts as 0.
namespace nccl_ucx::telemetry {

// For all of a port's users, and both directions.
struct NicCounts {
  static constexpr bool kIsCounts = true;
  uint64_t bytes = 0;
  uint64_t packets = 0;
  uint64_t resent = 0;      // times that it had to send again, or was sent something out of order
  uint64_t damaged = 0;     // packets and symbols
  uint64_t congestion = 0;  // marks, notifications and waits for credit
};

// `port` is an interface, or ADAPTER:PORT. Only the latter has more than `bytes`.
NicCounts readNic(const std::string& sysfs, const std::string& port);

struct TcpCounts {
  static constexpr bool kIsCounts = true;
  uint64_t packets = 0;
  uint64_t retransmitted = 0;  // without those that the peer turned out to have already
};

TcpCounts readSocket(int socket);

// Times are in microseconds, summed over the threads that are alive.
struct CpuCounts {
  static constexpr bool kIsCounts = true;
  uint64_t runningTime = 0;
  uint64_t queuedTime = 0;  // waiting for a core
  uint64_t periods = 0;     // of the cgroup whose CPU quota it has run into most often
  uint64_t throttledPeriods = 0;
};

// A `pid` of 0 is this process.
CpuCounts readCpu(uint32_t pid, const std::string& root = "");
uint32_t countCores(uint32_t pid);

}  // namespace nccl_ucx::telemetry
