#include "cli/top/evidence.h"

#include <set>

#include "cli/host/units.h"

namespace nccl_ucx::cli::top {
namespace {

using diagnose::End;
using diagnose::Flow;
using diagnose::Rank;

// A process may wait in its communicators one after another.
double waitingShareOf(const Process& process) {
  std::map<uint64_t, double> byCommunicator;
  for (const Link& link : process.links) {
    double& share = byCommunicator[link.communicator];
    // Nothing is known of a link that is new.
    share = std::max(share, link.span == 0 ? 1 : link.shareOf(&Totals::pendingTime));
  }
  double sum = 0;
  for (const auto& [communicator, share] : byCommunicator) sum += share;
  return std::min(sum, 1.0);
}

bool receives(const Process& process) {
  return std::ranges::any_of(process.ports,
                             [](const auto& port) { return port.second.receivedMessages > 0; });
}

// Counters do not say when a flow was busy, so those through one port are taken to overlap as far as they
// can.
void countSharers(std::vector<Flow>& flows, End Flow::*end) {
  std::map<uint32_t, std::vector<Flow*>> byPort;
  for (Flow& flow : flows) {
    if (flow.speed > 0) byPort[(flow.*end).port].push_back(&flow);
  }
  for (auto& [port, sharing] : byPort) {
    std::ranges::sort(sharing, {}, &Flow::busyShare);
    double ofShorter = 0;  // their bytes in a second
    double ofTheRest = 0;  // their speed
    for (const Flow* flow : sharing) ofTheRest += flow->speed;
    for (Flow* flow : sharing) {
      flow->sharers = std::max(flow->sharers, (ofShorter / flow->busyShare + ofTheRest) / flow->speed);
      ofShorter += flow->speed * flow->busyShare;
      ofTheRest -= flow->speed;
    }
  }
}

// The seen ranks come first, in the order of the job's processes.
class ModelMaker {
 public:
  explicit ModelMaker(const Job& job) : job_(job) {
    for (const Process* process : job.processes()) addRank(*process);
    allowForNvlink();
    for (uint32_t rank = 0; const Process* process : job.processes()) {
      for (const Link& link : process->links) addLink(rank, link);
      ++rank;
    }
    for (const auto end : {&Flow::from, &Flow::to}) countSharers(model.flows, end);
  }

  diagnose::Model model;

 private:
  uint32_t numberOf(Place place) {
    const auto [known, added] = ranks_.try_emplace(place.process, model.ranks.size());
    if (added) {
      const uint32_t machine = machines_.try_emplace(place.host, machines_.size()).first->second;
      model.ranks.push_back({std::move(place), machine});
    }
    return known->second;
  }

  void addRank(const Process& process) {
    const uint32_t number = numberOf(Job::placeOf(process));
    Rank& rank = model.ranks[number];
    rank.isSeen = true;
    rank.isStopped = process.stopped;
    rank.connectingSeconds = secondsOf(process.activity.connectingTime);
    rank.unconnectedSeconds = secondsOf(process.activity.unconnectedTime);
    rank.waitingShare = rank.connectingSeconds > 0 ? 1 : waitingShareOf(process);
    rank.cpu = process.cpu();
    model.size = std::max(model.size, process.origin.size);
    for (const NicUse& nic : process.nics)
      model.ports[model.endOf(number, nic.port).port].count(nic.gained, nic.ownBytes,
                                                            secondsOf(process.activity.span));
  }

  // A rank that only sends gets its data from another on its host, by a way that the plugin does not see. So
  // it counts as waiting whenever one of those does, and is not judged if none of them was seen.
  void allowForNvlink() {
    std::map<uint32_t, double> mostWaiting;
    std::set<uint32_t> receiving;
    for (size_t i = 0; i < model.ranks.size(); ++i) {
      const Rank& rank = model.ranks[i];
      mostWaiting[rank.machine] = std::max(mostWaiting[rank.machine], rank.waitingShare);
      if (receives(*job_.processes()[i])) receiving.insert(rank.machine);
    }
    for (size_t i = 0; i < model.ranks.size(); ++i) {
      Rank& rank = model.ranks[i];
      const Process& process = *job_.processes()[i];
      if (!receives(process)) rank.waitingShare = mostWaiting[rank.machine];
      if (receiving.contains(rank.machine) && !process.links.empty()) rank.awaitedShare = 0;
    }
  }

  void addLink(uint32_t own, const Link& link) {
    const uint32_t peer = numberOf(job_.peerOf(link));
    addWaits(own, peer, link);
    if (link.state == LinkState::FailedOver) {
      model.troubles.push_back(
          {link.state, model.endOf(own, link.homePort), model.endOf(peer, link.homePeerPort), link.port});
    }
    const End here = model.endOf(own, link.port);
    const End there = model.endOf(peer, link.peerPort);
    if (link.state > LinkState::FailedOver)
      return model.troubles.push_back({link.state, here, there, link.failure});
    if (link.state == LinkState::Closed) return;
    const Totals& gained = link.gained;
    Flow& sent = addFlow({here, there, link.isTcp, gained.sentStripes}, link, gained.sentBytes,
                         gained.sentWireBytes, &Totals::sendingTime);
    sent.transitSeconds = link.ackTime().value_or(0);
    sent.tcp = gained.tcp;
    if (!model.ranks[peer].isSeen)
      addFlow({there, here, link.isTcp, gained.receivedMessages}, link, gained.receivedBytes,
              gained.receivedWireBytes, &Totals::receivingTime);
  }

  void addWaits(uint32_t own, uint32_t peer, const Link& link) {
    Rank& waiter = model.ranks[own];
    const Totals& gained = link.gained;
    waiter.hasMoved |=
        gained.sentBytes + gained.receivedBytes + gained.sentMessages + gained.receivedMessages > 0;
    if (link.oldest.awaited != telemetry::Awaited::Nothing &&
        (!waiter.oldest || link.oldestSeconds() > waiter.oldest->seconds))
      waiter.oldest = {peer, link.oldestSeconds(), telemetry::isSend(link.oldest.awaited)};
    Rank& awaited = model.ranks[peer];
    if (!awaited.awaitedShare || peer == own || link.state > LinkState::FailedOver) return;
    const double whileIdle =
        std::min(link.shareOf(&Totals::pendingTime) - awaited.waitingShare, link.peerShare());
    awaited.awaitedShare = std::max(*awaited.awaitedShare, whileIdle);
  }

  Flow& addFlow(Flow flow, const Link& link, uint64_t bytes, uint64_t wireBytes, uint64_t Totals::*time) {
    if (link.gained.*time >= kShortestMeasured && flow.messages >= 2 && wireBytes > 0) {
      flow.busyShare = link.shareOf(time);
      flow.speed = 1e6 * static_cast<double>(wireBytes) / static_cast<double>(link.gained.*time);
      flow.messageBytes = static_cast<double>(wireBytes) / static_cast<double>(flow.messages);
      flow.shrinkage = static_cast<double>(bytes) / static_cast<double>(wireBytes);
    }
    return model.flows.emplace_back(flow);
  }

  const Job& job_;
  std::unordered_map<uint64_t, uint32_t> ranks_;
  std::unordered_map<std::string, uint32_t> machines_;
};

}  // namespace

diagnose::Model modelOf(const Job& job) {
  return ModelMaker(job).model;
}

}  // namespace nccl_ucx::cli::top
