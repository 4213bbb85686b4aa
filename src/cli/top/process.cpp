#include "cli/top/process.h"

#include <tuple>
#include <unordered_map>

#include "cli/host/units.h"

namespace nccl_ucx::cli::top {
namespace {

// A process counts twice a second.
constexpr uint64_t kStoppedAfter = 2'500'000;

Activity activityOf(const Reading* before, const Reading& after) {
  const Reading& start = before ? *before : after;
  const telemetry::Snapshot& snapshot = after.snapshot;
  return {after.time - start.time,
          snapshot.pausedTime - std::min(start.snapshot.pausedTime, snapshot.pausedTime),
          after.cpu - start.cpu,
          after.cores,
          snapshot.pausedTime,
          snapshot.connectingTime(after.time),
          snapshot.unconnectedTime(after.time)};
}

std::vector<NicUse> nicsOf(const Reading& before, const Reading& after) {
  std::vector<NicUse> nics;
  for (const auto& [port, counts] : after.nics) {
    if (!before.nics.contains(port) || nics.size() == UINT8_MAX) continue;  // no more fit into a message
    const Totals own = after.snapshot.ports.at(port) - before.snapshot.ports.at(port);
    nics.push_back({port, counts - before.nics.at(port), own.sentWireBytes + own.receivedWireBytes});
  }
  return nics;
}

}  // namespace

std::optional<double> Link::sendSpeed() const {
  if (gained.sendingTime < kShortestMeasured) return std::nullopt;
  return 1e6 * static_cast<double>(gained.sentBytes) / static_cast<double>(gained.sendingTime);
}

std::optional<double> Link::wireSpeed() const {
  if (gained.sendingTime < kShortestMeasured) return std::nullopt;
  return 1e6 * static_cast<double>(gained.sentWireBytes) / static_cast<double>(gained.sendingTime);
}

std::optional<double> Link::retransmittedShare() const {
  if (gained.tcp.packets == 0) return std::nullopt;
  return static_cast<double>(gained.tcp.retransmitted) / static_cast<double>(gained.tcp.packets);
}

std::optional<double> Link::ackTime() const {
  if (recentAckTimes.empty()) return std::nullopt;
  std::vector<uint32_t> times = recentAckTimes;
  const auto middle = times.begin() + (std::ssize(times) - 1) / 2;
  std::ranges::nth_element(times, middle);
  return *middle / 1e6;
}

std::optional<diagnose::Cpu> Process::cpu() const {
  if (activity.span == 0) return std::nullopt;
  return diagnose::cpuOf(activity.cpu, activity.pausedTime, activity.cores, secondsOf(activity.span));
}

Process compare(const Reading* before, const Reading& after) {
  const telemetry::Snapshot& snapshot = after.snapshot;
  std::unordered_map<uint64_t, const telemetry::LinkCounters*> earlier;
  if (before) {
    for (const telemetry::LinkCounters& link : before->snapshot.links) earlier[link.id] = &link;
  }
  Process process{snapshot.origin, !snapshot.links.empty(), snapshot.ports, {}};
  process.activity = activityOf(before, after);
  if (before) process.nics = nicsOf(*before, after);
  for (const telemetry::LinkCounters& counters : snapshot.links) {
    Link& link = process.links.emplace_back(Link{counters, {}, 0});
    const telemetry::LinkCounters* old = earlier[link.id];
    if (old && old->time < link.time) {
      link.span = link.time - old->time;
      link.gained = link.totals - old->totals;
    }
    std::vector<uint32_t>& times = link.recentAckTimes;
    times.erase(times.begin(),
                times.end() - static_cast<ptrdiff_t>(std::min<size_t>(link.gained.ackSamples, times.size())));
    process.stopped &= old && link.span == 0 && after.time > link.time + kStoppedAfter;
  }
  return process;
}

bool isWorse(const Link& a, const Link& b) {
  const auto badness = [](const Link& link) {
    return std::tuple(link.state > LinkState::Closed ? link.state : LinkState::Up,
                      link.oldestSeconds() >= 2 ? link.oldest.age : 0,
                      std::max(link.networkShare(), link.peerShare()),
                      link.gained.sentBytes + link.gained.receivedBytes);
  };
  return badness(a) > badness(b);
}

}  // namespace nccl_ucx::cli::top
