#pragma once

#include <algorithm>

#include "cli/diagnose/model.h"
#include "telemetry/snapshot.h"

// What `top` has seen of a process during one interval.
namespace nccl_ucx::cli::top {

using diagnose::OnNode;
using telemetry::LinkState;
using telemetry::Totals;

// `totals` count from the link's start, and `recentAckTimes` are those of the interval.
struct Link : telemetry::LinkCounters {
  Totals gained;
  uint64_t span = 0;  // the microseconds in which it gained them; 0 if it is new, or was not counted again

  double perSecond(uint64_t Totals::*count) const {
    return span > 0 ? 1e6 * static_cast<double>(gained.*count) / static_cast<double>(span) : 0;
  }
  // The part of the interval, from 0 to 1.
  double shareOf(uint64_t Totals::*spent) const { return std::min(perSecond(spent) / 1e6, 1.0); }
  double networkShare() const {
    const uint64_t time = gained.pendingTime - std::min(gained.peerWaitTime, gained.pendingTime);
    return span > 0 ? std::min(static_cast<double>(time) / static_cast<double>(span), 1.0) : 0;
  }
  double peerShare() const { return shareOf(&Totals::peerWaitTime); }
  double oldestSeconds() const { return static_cast<double>(oldest.age) / 1e6; }
  // Bytes a second while data was on its way to the peer. Empty if that time is too short to measure.
  std::optional<double> sendSpeed() const;
  // The same, of the bytes on the wire.
  std::optional<double> wireSpeed() const;
  // Of its TCP packets. Empty if it has sent none.
  std::optional<double> retransmittedShare() const;
  // The median, in seconds.
  std::optional<double> ackTime() const;

  static void fields(auto& wire, auto& self) {
    LinkCounters::fields(wire, self);
    wire(self.gained, self.span);
  }
};

// What the command reads of a process at one moment, from its counters and from the kernel.
struct Reading {
  telemetry::Snapshot snapshot;
  uint32_t pid = 0;   // in our /proc
  uint64_t time = 0;  // on the host's monotonic clock, in microseconds
  telemetry::CpuCounts cpu{};
  uint32_t cores = 0;
  std::map<std::string, telemetry::NicCounts> nics{};
};

// What a process has done beside its links. Times are in microseconds.
struct Activity {
  uint64_t span = 0;  // of the interval; 0 if the process is new
  uint64_t pausedTime = 0;
  telemetry::CpuCounts cpu;
  uint64_t cores = 0;
  uint64_t allPausedTime = 0;  // since its start
  uint64_t connectingTime = 0;
  uint64_t unconnectedTime = 0;
};

// During the interval.
struct NicUse {
  std::string port;
  telemetry::NicCounts gained;
  uint64_t ownBytes = 0;

  static void fields(auto& wire, auto& self) { wire(self.port, self.gained, self.ownBytes); }
};

struct Process {
  std::optional<diagnose::Cpu> cpu() const;

  telemetry::Origin origin;
  bool stopped = false;                 // it no longer counts, so it is not running
  std::map<std::string, Totals> ports;  // since its start, with the links that have closed
  std::vector<Link> links;
  OnNode onNode{};
  Activity activity{};
  std::vector<NicUse> nics{};
};

// The plugin's clock for waits is good to a few milliseconds.
inline constexpr uint64_t kShortestMeasured = 10'000;

// `before` is null for a process that is new.
Process compare(const Reading* before, const Reading& after);

// Whether the first deserves an operator's attention before the second.
bool isWorse(const Link& a, const Link& b);

}  // namespace nccl_ucx::cli::top
