// In a collective every link carries the same bytes a second, however slow one of them is. So links are
// compared by their speed while data is on its way.

#include <set>

#include "cli/diagnose/names.h"
#include "cli/diagnose/rules.h"
#include "cli/host/units.h"

namespace nccl_ucx::cli::diagnose {
namespace {

using Classes = std::map<int, std::vector<const Flow*>>;

constexpr double kSlowFactor = 1.7;
constexpr double kSlowFactorIfShared = 3;
// One long wait, as when a process is paused, lowers a link's speed. A slow link also delays its typical
// message.
constexpr double kLaterFactor = 1.5;
// A link that is busy for less of the time, or of the time in which ranks wait, holds nobody up.
constexpr double kBusyShare = 0.1;
constexpr double kBusyShareOfWaits = 0.3;
// Data waits in buffers for a rank that comes last, and then moves in a burst, so its links' speeds are
// rough.
constexpr double kLastToComeShare = 0.1;
constexpr double kSlowFactorIfRough = 4;
constexpr double kBulkBytes = 16 << 10;
constexpr uint64_t kFewestMessages = 4;
constexpr size_t kMostCompared = 64;
// A large prime, so that the sample does not fall in step with a pattern in the job.
constexpr uint64_t kStride = 2654435761;
// Of the job's own traffic. Headers and acknowledgements add far less.
constexpr double kOthersShare = 0.5;
// Too little to call a rank starved, and enough to slow its links.
constexpr double kPausedShare = 0.1;
// Of a NIC's packets.
constexpr double kCongestedShare = 0.01;

// A flow gets credit for what its port carried for others. The other's port is known to be as fast as that
// flow, but its credit is an estimate, so it takes a wider margin.
bool hasLessSpeed(const Flow& flow, const Flow& other) {
  // One that compresses more, and so delivers as much, may be held back by its coder and not by its wire.
  if (flow.speed * flow.shrinkage >= other.speed * other.shrinkage) return false;
  const double portSpeed = flow.speed * flow.sharers;
  return kSlowFactor * portSpeed <= other.speed ||
         (kSlowFactor * flow.speed <= other.speed &&
          kSlowFactorIfShared * portSpeed <= other.speed * other.sharers);
}

// Small messages make a low speed on any link, so each must also take longer.
bool isSlowerThan(const Flow& flow, const Flow& other) {
  if (!hasLessSpeed(flow, other) ||
      flow.messageBytes / flow.speed < kSlowFactor * other.messageBytes / other.speed)
    return false;
  if (flow.transitSeconds == 0 || other.transitSeconds == 0) return flow.messageBytes >= kBulkBytes;
  return flow.transitSeconds >= kLaterFactor * other.transitSeconds;
}

// For each rank.
std::vector<bool> findRough(const Model& model) {
  std::set<uint32_t> machines;
  for (const Rank& rank : model.ranks) {
    if (rank.awaitedShare.value_or(0) >= kLastToComeShare) machines.insert(rank.machine);
  }
  std::vector<bool> rough;
  for (const Rank& rank : model.ranks) rough.push_back(machines.contains(rank.machine));
  return rough;
}

// The usual speed of the flows that it is slower than, if those are half of all or more. Those through the
// port `suspect` may be left out, since in a small tree one port has most of the flows.
std::optional<double> speedOfOthers(const Flow& flow, const std::vector<const Flow*>& others,
                                    uint32_t suspect, const std::vector<bool>& rough) {
  const auto isRough = [&](const Flow& one) { return rough[one.from.rank] || rough[one.to.rank]; };
  std::vector<double> speeds;
  size_t compared = 0;
  for (size_t i = 0; i < std::min(others.size(), kMostCompared); ++i) {
    const Flow& other = *others[i * kStride % others.size()];
    if (&other == &flow || other.from.port == suspect || other.to.port == suspect) continue;
    ++compared;
    if ((isRough(flow) || isRough(other)) && kSlowFactorIfRough * flow.speed > other.speed) continue;
    if (isSlowerThan(flow, other)) speeds.push_back(other.speed);
  }
  if (speeds.size() < (suspect != 0 ? 2U : 1U) || 2 * speeds.size() < compared) return std::nullopt;
  return typicalOf(std::move(speeds));
}

auto ranksOf(const Flow* flow) {
  return std::pair(flow->from.rank, flow->to.rank);
}

// The ports of a fused device get smaller stripes as they slow down, and so all finish together.
std::optional<double> speedOfOtherRail(const Flow& flow, const std::vector<const Flow*>& byRanks) {
  for (const Flow* other : std::ranges::equal_range(byRanks, ranksOf(&flow), {}, ranksOf)) {
    if (other->from.port != flow.from.port && flow.messageBytes >= kBulkBytes &&
        flow.busyShare >= 0.8 * other->busyShare && hasLessSpeed(flow, *other))
      return other->speed;
  }
  return std::nullopt;
}

// Those that are timed, and that nothing else explains. By the ranks at their ends.
std::vector<const Flow*> flowsToJudge(const Model& model, const Findings& findings) {
  const std::vector<bool> held = heldRanks(model, findings);
  const auto machinesOf = [&](End from, End to) {
    return std::pair<uint32_t, uint32_t>(
        std::minmax(model.ranks[from.rank].machine, model.ranks[to.rank].machine));
  };
  std::set<std::pair<uint32_t, uint32_t>> lossy;
  for (const Finding& finding : findings) {
    if (finding.kind == Kind::LossyNetwork) return {};
    if (finding.kind == Kind::LossyPort || finding.kind == Kind::LossyLink)
      lossy.insert(machinesOf(finding.from, finding.to.value_or(finding.from)));
  }
  std::vector<const Flow*> judged;
  for (const Flow& flow : model.flows) {
    if (flow.speed > 0 && !held[flow.from.rank] && !held[flow.to.rank] &&
        !lossy.contains(machinesOf(flow.from, flow.to)) &&
        !lossy.contains(machinesOf(flow.from, flow.from)) && !lossy.contains(machinesOf(flow.to, flow.to)))
      judged.push_back(&flow);
  }
  std::ranges::stable_sort(judged, {}, ranksOf);
  return judged;
}

// A NIC that runs at too low a rate overflows the queue before it, so loss alone does not show the cause.
void addSpeedsToLoss(const Model& model, Classes& classes, const std::vector<bool>& rough,
                     Findings& findings) {
  std::map<uint32_t, std::vector<Finding*>> lossyAt;
  for (Finding& finding : findings) {
    if (finding.kind == Kind::LossyPort || finding.kind == Kind::LossyLink)
      lossyAt[finding.from.port].push_back(&finding);
  }
  std::map<Finding*, std::pair<double, double>> slowest;  // its speed, and the usual one
  for (uint32_t number = 0; number < model.flows.size() && !lossyAt.empty(); ++number) {
    const Flow& flow = model.flows[number];
    if (flow.speed == 0) continue;
    for (const uint32_t port : {flow.from.port, flow.to.port}) {
      for (Finding* finding : lossyAt[port]) {
        if (finding->to && (finding->from != flow.from || finding->to != flow.to)) continue;
        const std::optional<double> usual = speedOfOthers(flow, classes[classOf(model, flow)], 0, rough);
        if (!usual) continue;
        finding->flows.push_back(number);
        auto& speeds = slowest.try_emplace(finding, flow.speed, *usual).first->second;
        speeds = std::min(speeds, {flow.speed, *usual});
      }
    }
  }
  for (const auto& [finding, speeds] : slowest) {
    finding->text += ". It also moves only " + rateText(speeds.first) + " where others move " +
                     rateText(speeds.second) + ", so check for a NIC that runs at too low a rate";
  }
}

// What the NICs at those ends have counted, if it explains a low speed.
std::string trafficAt(const Model& model, std::initializer_list<End> ends) {
  for (const End end : ends) {
    const Port& port = model.ports[end.port];
    if (!port.nic) continue;
    if (port.rate - port.ownRate > kOthersShare * port.ownRate) {
      return ". Other traffic takes about " + rateText(port.rate - port.ownRate) + " of " +
             portOf(model, end) + ": look for another job, or for storage";
    }
    if (static_cast<double>(port.nic->congestion) > kCongestedShare * static_cast<double>(port.nic->packets))
      return ". The NIC " + portOf(model, end) + " counts congestion: look for other traffic on its path";
  }
  return {};
}

std::string adviceOn(const Model& model, std::initializer_list<End> ends) {
  std::string traffic = trafficAt(model, ends);
  for (const End end : ends) {
    const Rank& rank = model.ranks[end.rank];
    if (!rank.cpu || rank.cpu->pausedShare < kPausedShare) continue;
    return (traffic.empty() ? ". Either the network is slow there, or " : traffic + ". Or else ") +
           nameOf(rank) + " lacks CPU: it was paused for " + shareText(rank.cpu->pausedShare) +
           " of the time";
  }
  if (!traffic.empty()) return traffic;
  const bool knowsCpu =
      std::ranges::all_of(ends, [&](End end) { return model.ranks[end.rank].cpu.has_value(); });
  return std::string(ends.size() > 1 ? ". Check both ports' rates and cables, and the route between them"
                                     : ". Check its rate, its cable and its port on the switch") +
         (knowsCpu ? "" : ". A rank that lacks CPU looks the same");
}

}  // namespace

void findSlowLinks(const Model& model, Findings& findings) {
  const std::vector<const Flow*> judged = flowsToJudge(model, findings);
  Classes classes;
  for (const Flow* flow : judged) classes[classOf(model, *flow)].push_back(flow);
  double mostWaiting = 0;
  for (const Rank& rank : model.ranks)
    mostWaiting = std::max(mostWaiting, rank.isSeen ? rank.waitingShare : 0);

  const std::vector<bool> rough = findRough(model);
  Findings slow;
  for (const auto& [number, others] : classes) {
    const double fastest = std::ranges::max(others, {}, &Flow::speed)->speed;
    for (const Flow* flow : others) {
      if (kSlowFactor * flow->speed > fastest) continue;
      std::optional<double> usual = speedOfOtherRail(*flow, judged);
      for (const uint32_t suspect : {0U, flow->from.port, flow->to.port}) {
        if (!usual) usual = speedOfOthers(*flow, others, suspect, rough);
      }
      if (!usual) continue;
      slow.push_back({Kind::SlowLink,
                      linkOf(model, flow->from, flow->to) + " moves " + rateText(flow->speed) +
                          " where others move " + rateText(*usual) + ", and is busy " +
                          shareText(flow->busyShare) + " of the time",
                      flow->from,
                      flow->to,
                      *usual / flow->speed,
                      {static_cast<uint32_t>(flow - model.flows.data())}});
    }
  }
  addSpeedsToLoss(model, classes, rough, findings);
  if (slow.empty()) return;
  const auto describe = [&](End port, const Findings& links) {
    return "port " + portOf(model, port) + " is slow, on " + counted(links.size(), "link") + ". Of those, " +
           links[0].text;
  };
  blameCommonPorts(model, judged, Kind::SlowPort, describe, slow);
  for (Finding& finding : slow) {
    Flow all;
    for (const uint32_t flow : finding.flows) {
      all.messages += model.flows[flow].messages;
      all.busyShare += model.flows[flow].busyShare;
    }
    if (all.messages < kFewestMessages ||
        all.busyShare < std::max(kBusyShare, kBusyShareOfWaits * mostWaiting))
      continue;
    finding.text +=
        finding.to ? adviceOn(model, {finding.from, *finding.to}) : adviceOn(model, {finding.from});
    findings.push_back(std::move(finding));
  }
}

}  // namespace nccl_ucx::cli::diagnose
