// In a collective every link carries the same bytes a second, however slow one of them is. So links are
// compared by their speed while data is on its way.

#include "cli/top/diagnosis.h"
#include "cli/top/units.h"

namespace nccl_ucx::cli::top {
namespace {

constexpr double kSlowFactor = 3;
// The speed of a fast link is underestimated when its messages are copied. Far later acknowledgements make up
// for that.
constexpr double kFarLater = 10;
constexpr double kSlowFactorIfFarLater = 2;
// A link that is busy for less of the time holds nobody up.
constexpr double kBusyShare = 0.3;
constexpr double kBulkBytes = 16 << 10;
constexpr size_t kMostCompared = 64;

// One direction of a link.
struct Flow {
  Place from;
  Place to;
  bool isTcp;
  double share;  // of the time in which data was on its way
  double speed;
  double stripeBytes;
  std::optional<double> ackTime;
  double sharers = 1;  // how many flows may have had a part of one of its ports meanwhile

  bool isBulk() const { return stripeBytes >= kBulkBytes; }
  bool uses(const Place& port) const {
    return (from.host == port.host && from.port == port.port) ||
           (to.host == port.host && to.port == port.port);
  }
  bool isComparableTo(const Flow& other) const {
    return isTcp == other.isTcp && (from.host == to.host) == (other.from.host == other.to.host);
  }
};

std::vector<Flow> flowsOf(const Job& job) {
  std::vector<Flow> flows;
  for (const Process* process : job.processes()) {
    for (const Link& link : process->links) {
      const Process* peer = job.find(link.peerProcess);
      if ((link.state != LinkState::Up && link.state != LinkState::FailedOver) || (peer && peer->stopped))
        continue;
      const auto add = [&](Place from, Place to, uint64_t Totals::*time, uint64_t bytes, uint64_t stripes,
                           std::optional<double> ackTime) {
        if (link.gained.*time < kShortestMeasured || stripes < 2 || bytes == 0) return;
        const auto amount = static_cast<double>(bytes);
        flows.push_back({std::move(from), std::move(to), link.isTcp, link.shareOf(time),
                         1e6 * amount / static_cast<double>(link.gained.*time),
                         amount / static_cast<double>(stripes), ackTime});
      };
      const Place self = Job::placeOf(*process, link.port);
      add(self, job.peerOf(link), &Totals::sendingTime, link.gained.sentBytes, link.gained.sentStripes,
          link.ackTime());
      if (!peer)
        add(job.peerOf(link), self, &Totals::receivingTime, link.gained.receivedBytes,
            link.gained.receivedMessages, {});
    }
  }
  return flows;
}

// Takes flows through one port to overlap as far as they can.
void countSharers(std::vector<Flow>& flows, Place Flow::*end) {
  std::map<std::pair<std::string, std::string>, std::vector<Flow*>> byPort;
  for (Flow& flow : flows) byPort[{(flow.*end).host, (flow.*end).port}].push_back(&flow);
  for (auto& [port, sharing] : byPort) {
    std::ranges::sort(sharing, {}, &Flow::share);
    double shorter = 0;
    for (size_t left = sharing.size(); Flow * flow : sharing) {
      flow->sharers = std::max(flow->sharers, shorter / flow->share + static_cast<double>(left--));
      shorter += flow->share;
    }
  }
}

bool hasLessSpeed(const Flow& flow, const Flow& other, double factor = kSlowFactor) {
  return factor * flow.speed <= other.speed &&
         factor * flow.speed * flow.sharers <= other.speed * other.sharers;
}

// Small messages make a low speed on any link, so each must also take longer.
bool isSlowerThan(const Flow& flow, const Flow& other) {
  const bool isTimed = flow.ackTime && other.ackTime;
  const double factor =
      isTimed && *flow.ackTime >= kFarLater * *other.ackTime ? kSlowFactorIfFarLater : kSlowFactor;
  const bool takesLonger = flow.stripeBytes / flow.speed >= factor * other.stripeBytes / other.speed;
  const bool answersLater = isTimed ? *flow.ackTime >= 2 * *other.ackTime : flow.isBulk();
  return hasLessSpeed(flow, other, factor) && takesLonger && answersLater;
}

// The usual speed of the flows that it is slower than, if those are half of all or more. Those through
// `suspect` may be left out, since in a small tree one port has most of the flows.
std::optional<double> speedOfOthers(const Flow& flow, const std::vector<Flow>& flows, const Place* suspect) {
  std::vector<double> speeds;
  size_t compared = 0;
  for (size_t i = 0; i < flows.size(); i += flows.size() / kMostCompared | 1) {
    if (&flows[i] == &flow || !flow.isComparableTo(flows[i]) || (suspect && flows[i].uses(*suspect)))
      continue;
    ++compared;
    if (isSlowerThan(flow, flows[i])) speeds.push_back(flows[i].speed);
  }
  if (speeds.size() < (suspect ? 2U : 1U) || 2 * speeds.size() < compared) return std::nullopt;
  std::ranges::sort(speeds);
  return speeds[speeds.size() / 2];
}

// The ports of a fused device get smaller stripes as they slow down, and so all finish together.
std::optional<double> speedOfOtherRail(const Flow& flow, const std::vector<const Flow*>& ofPair) {
  for (const Flow* other : ofPair) {
    if (other->from.port != flow.from.port && flow.isBulk() && flow.share >= 0.8 * other->share &&
        hasLessSpeed(flow, *other))
      return other->speed;
  }
  return std::nullopt;
}

std::string describeSlowPort(const Place& port, const std::vector<Finding>& links) {
  return formatted("port %s is slow, on %zu links. Of those, %s", portOf(port).c_str(), links.size(),
                   links[0].text.c_str());
}

}  // namespace

void findSlowLinks(const Job& job, std::vector<Finding>& findings) {
  std::vector<Flow> flows = flowsOf(job);
  for (const auto end : {&Flow::from, &Flow::to}) countSharers(flows, end);
  std::map<std::pair<uint64_t, uint64_t>, std::vector<const Flow*>> byPair;
  for (const Flow& flow : flows) byPair[{flow.from.process, flow.to.process}].push_back(&flow);

  std::vector<Finding> slow;
  for (const Flow& flow : flows) {
    if (flow.share < kBusyShare) continue;
    std::optional<double> usual = speedOfOthers(flow, flows, nullptr);
    for (const Place* suspect : {&flow.from, &flow.to}) {
      if (!usual) usual = speedOfOthers(flow, flows, suspect);
    }
    if (!usual) usual = speedOfOtherRail(flow, byPair[{flow.from.process, flow.to.process}]);
    if (!usual) continue;
    slow.push_back(
        {Finding::Kind::SlowLink,
         formatted("the link from %s to %s moves %s where others move %s, and is busy %s of the time",
                   portOf(flow.from).c_str(), portOf(flow.to).c_str(), rateText(flow.speed).c_str(),
                   rateText(*usual).c_str(), shareText(flow.share).c_str()),
         flow.from, flow.to, *usual / flow.speed});
  }
  blameCommonPorts(slow, Finding::Kind::SlowPort, describeSlowPort);
  findings.insert(findings.end(), slow.begin(), slow.end());
}

}  // namespace nccl_ucx::cli::top
