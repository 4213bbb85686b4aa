#include "cli/report/slow_links.h"

#include <array>
#include <cmath>
#include <map>
#include <set>

namespace nccl_ucx::cli::report {
namespace {

constexpr double kSlowdown = 3;  // a slow link is this many times slower than the typical one
constexpr uint32_t kFewestMessages = 8;
// A link that holds up its receiver for less of the time is not what the job waits for.
constexpr double kLeastShareOfWait = 0.25;
// A link that is slow for only a part of the job must be so for longer than a busy CPU explains.
constexpr size_t kFewestSamplesInEpisode = 4;
constexpr double kShortestEpisode = 2e6;

// The places of some timed links in the job's list.
using LinkSet = std::vector<uint32_t>;

// The median speed of the links that a given one can be expected to match: those with at most about twice
// its bytes in flight. Links within a host name are kept apart, since they may be loopback.
class MedianSpeeds {
 public:
  MedianSpeeds(const Job& job, const std::vector<LinkSpeed>& speeds, const LinkSet& links, size_t fewest,
               double (*speedOf)(const LinkSpeed&))
      : job_(job) {
    std::array<std::array<std::vector<double>, kClasses>, 2> classes;
    for (const uint32_t i : links) {
      const LinkSpeed& link = speeds[i];
      classes[isLocal(job.links[i])][classOf(link.total)].push_back(speedOf(link) * link.total.sharing());
    }
    for (const bool local : {false, true}) {
      std::vector<double> all;
      for (size_t i = 0; i < kClasses; ++i) {
        const std::vector<double>& added = classes[local][i];
        if (i > 0) medians_[local][i] = medians_[local][i - 1];
        all.insert(all.end(), added.begin(), added.end());
        if (added.empty() || all.size() < fewest) continue;
        const auto middle = all.begin() + std::ssize(all) / 2;
        std::ranges::nth_element(all, middle);
        medians_[local][i] = *middle;
      }
    }
  }

  // Zero if there is nothing to compare with.
  double of(const Link& link, const Sample& sample) const {
    return medians_[isLocal(link)][std::min(classOf(sample) + 1, kClasses - 1)];
  }

 private:
  static constexpr size_t kClasses = 48;

  static size_t classOf(const Sample& sample) {
    return static_cast<size_t>(std::clamp<int>(std::ilogb(sample.bytesInFlight()), 0, kClasses - 1));
  }

  bool isLocal(const Link& link) const {
    return job_.processes[link.from.process].host == job_.processes[link.to.process].host;
  }

  const Job& job_;
  std::array<std::array<double, kClasses>, 2> medians_{};
};

// A busy CPU delays the first message of each burst, and so hides how fast the good links are. Their queued
// messages still show it. Only a link whose own queue moves slowly is held to that higher speed.
class TypicalSpeeds {
 public:
  TypicalSpeeds(const Job& job, const std::vector<LinkSpeed>& speeds, const LinkSet& links, size_t fewest)
      : overall_(job, speeds, links, fewest, [](const LinkSpeed& link) { return *link.speed(); }),
        queued_(job, speeds, links, fewest, [](const LinkSpeed& link) {
          // Messages that are noticed together seem to have taken no time.
          return std::clamp<double>(link.queuedSpeed, *link.speed(), 2 * link.total.speed());
        }) {}

  double overall(const Link& link, const Sample& sample) const { return overall_.of(link, sample); }

  // What the link is held to.
  double of(const Link& link, const LinkSpeed& speed, const Sample& sample) const {
    const double queued = queued_.of(link, sample);
    const bool queueIsSlow =
        speed.queuedSpeed > 0 && speed.queuedSpeed * sample.sharing() * kSlowdown < queued;
    return queueIsSlow ? queued : overall_.of(link, sample);
  }

 private:
  MedianSpeeds overall_;
  MedianSpeeds queued_;
};

// One long wait, as when a process is stopped, spoils one sample. A slow link spoils them all.
std::optional<SlowLink> judgeLink(uint32_t number, const Link& link, const LinkSpeed& speed,
                                  const TypicalSpeeds& typical) {
  const auto isSlow = [&](const Sample& sample) {
    return sample.portSpeed() * kSlowdown < typical.of(link, speed, sample);
  };
  const double expected = typical.of(link, speed, speed.total);
  const size_t slowSamples = std::ranges::count_if(
      speed.samples, [&](const Sample& sample) { return sample.portSpeed() * kSlowdown < expected; });
  if (slowSamples >= 2 && 4 * slowSamples >= 3 * speed.samples.size() && isSlow(speed.total) &&
      speed.total.time >= kLeastShareOfWait * speed.receiveTime) {
    return SlowLink{number, speed.total, true, typical.overall(link, speed.total)};
  }

  Sample longest;
  Sample episode;
  size_t length = 0;
  for (const Sample& sample : speed.samples) {
    if (!isSlow(sample)) {
      episode = {};
      length = 0;
      continue;
    }
    episode.add(sample);
    if (++length >= kFewestSamplesInEpisode && episode.time > longest.time) longest = episode;
  }
  if (longest.span.length() < kShortestEpisode || longest.time < kLeastShareOfWait * longest.span.length() ||
      !isSlow(longest)) {
    return {};
  }
  return SlowLink{number, longest, false, typical.overall(link, longest)};
}

// In a small tree one port has most of the links, and so sets the median. Its links are held to the rest, and
// count as slow if most of them are.
void judgeBusyPorts(const Job& job, const std::vector<LinkSpeed>& speeds, const LinkSet& timed,
                    std::vector<SlowLink>& slow) {
  std::map<uint64_t, LinkSet> byPort;
  for (const uint32_t i : timed) {
    for (const uint64_t port : std::set{job.portOf(job.links[i].from), job.portOf(job.links[i].to)})
      byPort[port].push_back(i);
  }
  for (const auto& [port, own] : byPort) {
    if (2 * own.size() < timed.size()) continue;
    LinkSet rest;
    std::ranges::set_difference(timed, own, std::back_inserter(rest));
    const TypicalSpeeds typical(job, speeds, rest, 1);
    std::vector<SlowLink> found;
    for (const uint32_t i : own) {
      const auto link = judgeLink(i, job.links[i], speeds[i], typical);
      if (link && link->throughout) found.push_back(*link);
    }
    if (2 * found.size() <= own.size()) continue;
    for (const SlowLink& link : found) {
      if (std::ranges::count(slow, link.link, &SlowLink::link) == 0) slow.push_back(link);
    }
  }
}

// A port's links in each direction.
struct PortLinks {
  std::array<size_t, 2> timed{};
  std::array<std::vector<size_t>, 2> slow;  // places in the list of slow links
};

// A slow port slows its links, and by delaying acknowledgements also those in the other direction. Its slow
// links must lead to several ports, or else either end could be at fault.
std::optional<Bottleneck> blamePort(const Job& job, uint64_t port, const PortLinks& links,
                                    const std::vector<SlowLink>& slow, std::vector<bool>& explained) {
  std::set<size_t> places;
  bool most = false;
  for (const bool out : {false, true}) {
    const size_t before = places.size();
    for (const size_t place : links.slow[out]) {
      if (!explained[place]) places.insert(place);
    }
    most = most || 2 * (places.size() - before) > links.timed[out];
  }
  Bottleneck bottleneck;
  std::set<uint64_t> otherPorts;
  uint64_t messages = 0;
  for (const size_t place : places) {
    const Link& link = job.links[slow[place].link];
    const bool out = job.portOf(link.from) == port;
    if (!bottleneck.port) bottleneck.port = out ? link.from : link.to;
    bottleneck.links.push_back(slow[place]);
    otherPorts.insert(job.portOf(out ? link.to : link.from));
    messages += slow[place].sample.messages;
  }
  if (!most || otherPorts.size() < 2 || messages < kFewestMessages) return {};
  for (const size_t place : places) explained[place] = true;
  return bottleneck;
}

std::vector<Bottleneck> groupByPort(const Job& job, const std::vector<LinkSpeed>& speeds,
                                    const std::vector<SlowLink>& slow) {
  std::map<uint64_t, PortLinks> ports;
  for (size_t place = 0; place < slow.size(); ++place) {
    const Link& link = job.links[slow[place].link];
    ports[job.portOf(link.to)].slow[0].push_back(place);
    ports[job.portOf(link.from)].slow[1].push_back(place);
  }
  for (size_t i = 0; i < speeds.size(); ++i) {
    for (const bool out : {false, true}) {
      const auto port = ports.find(job.portOf(out ? job.links[i].from : job.links[i].to));
      if (port != ports.end() && !speeds[i].samples.empty()) ++port->second.timed[out];
    }
  }
  std::multimap<size_t, uint64_t, std::greater<>> mostSlowLinksFirst;
  for (const auto& [port, links] : ports)
    mostSlowLinksFirst.emplace(links.slow[0].size() + links.slow[1].size(), port);

  std::vector<Bottleneck> bottlenecks;
  std::vector<bool> explained(slow.size());
  for (const auto& [count, port] : mostSlowLinksFirst) {
    if (auto bottleneck = blamePort(job, port, ports[port], slow, explained))
      bottlenecks.push_back(std::move(*bottleneck));
  }
  for (size_t place = 0; place < slow.size(); ++place) {
    if (!explained[place] && slow[place].sample.messages >= kFewestMessages)
      bottlenecks.push_back({std::nullopt, {slow[place]}});
  }
  return bottlenecks;
}

}  // namespace

LinkVerdict findBottlenecks(const Job& job, const std::vector<LinkSpeed>& speeds) {
  LinkSet timed;
  for (uint32_t i = 0; i < speeds.size(); ++i) {
    if (!speeds[i].samples.empty()) timed.push_back(i);
  }
  const TypicalSpeeds typical(job, speeds, timed, 2);  // a link is among them, and needs one other
  LinkVerdict verdict;
  std::vector<SlowLink> slow;
  for (const uint32_t i : timed) {
    if (typical.overall(job.links[i], speeds[i].total) > 0) ++verdict.compared;
    if (const auto link = judgeLink(i, job.links[i], speeds[i], typical)) slow.push_back(*link);
  }
  // When most links have a slow episode, the cause is not in any of them.
  if (2 * slow.size() > verdict.compared)
    std::erase_if(slow, [](const SlowLink& link) { return !link.throughout; });
  judgeBusyPorts(job, speeds, timed, slow);
  std::ranges::sort(slow, std::greater(), &SlowLink::slowdown);
  verdict.bottlenecks = groupByPort(job, speeds, slow);
  std::ranges::sort(verdict.bottlenecks, std::greater(),
                    [](const Bottleneck& one) { return one.links[0].slowdown(); });
  return verdict;
}

}  // namespace nccl_ucx::cli::report
