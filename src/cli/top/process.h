#pragma once

#include <algorithm>

#include "cli/top/finding.h"
#include "telemetry/snapshot.h"

// What `top` has seen of a process during one interval.
namespace nccl_ucx::cli::top {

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
  // The median, in seconds.
  std::optional<double> ackTime() const;

  static void fields(auto& wire, auto& self) {
    LinkCounters::fields(wire, self);
    wire(self.gained, self.span);
  }
};

struct Process {
  telemetry::Origin origin;
  bool stopped = false;                 // it no longer counts, so it is not running
  std::map<std::string, Totals> ports;  // since its start, with the links that have closed
  std::vector<Link> links;
  OnNode onNode{};
};

// The plugin's clock for waits is good to a few milliseconds.
inline constexpr uint64_t kShortestMeasured = 10'000;

// `before` is null for a process that is new. `now` is on the host's monotonic clock, in microseconds.
Process compare(const telemetry::Snapshot* before, const telemetry::Snapshot& after, uint64_t now);

// Whether the first deserves an operator's attention before the second.
bool isWorse(const Link& a, const Link& b);

}  // namespace nccl_ucx::cli::top
