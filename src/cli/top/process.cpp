#include "cli/top/process.h"

#include <tuple>
#include <unordered_map>

namespace nccl_ucx::cli::top {
namespace {

// A process counts twice a second.
constexpr uint64_t kStoppedAfter = 2'500'000;

}  // namespace

std::optional<double> Link::sendSpeed() const {
  if (gained.sendingTime < kShortestMeasured) return std::nullopt;
  return 1e6 * static_cast<double>(gained.sentBytes) / static_cast<double>(gained.sendingTime);
}

std::optional<double> Link::ackTime() const {
  if (recentAckTimes.empty()) return std::nullopt;
  std::vector<uint32_t> times = recentAckTimes;
  const auto middle = times.begin() + (std::ssize(times) - 1) / 2;
  std::ranges::nth_element(times, middle);
  return *middle / 1e6;
}

Process compare(const telemetry::Snapshot* before, const telemetry::Snapshot& after, uint64_t now) {
  std::unordered_map<uint64_t, const telemetry::LinkCounters*> earlier;
  if (before) {
    for (const telemetry::LinkCounters& link : before->links) earlier[link.id] = &link;
  }
  Process process{after.origin, !after.links.empty(), after.ports, {}};
  for (const telemetry::LinkCounters& counters : after.links) {
    Link& link = process.links.emplace_back(Link{counters, {}, 0});
    const telemetry::LinkCounters* old = earlier[link.id];
    if (old && old->time < link.time) {
      link.span = link.time - old->time;
      (link.gained = link.totals) -= old->totals;
    }
    std::vector<uint32_t>& times = link.recentAckTimes;
    times.erase(times.begin(),
                times.end() - static_cast<ptrdiff_t>(std::min<size_t>(link.gained.ackSamples, times.size())));
    process.stopped &= old && link.span == 0 && now > link.time + kStoppedAfter;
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
