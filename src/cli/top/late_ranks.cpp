// In a collective everybody waits for a neighbour. The late rank is the one that is waited for while it waits
// for nobody itself.

#include <set>

#include "cli/top/diagnosis.h"
#include "cli/top/units.h"

namespace nccl_ucx::cli::top {
namespace {

// By this much of the time, others must wait for it longer than it waits itself.
constexpr double kLateShare = 0.25;
constexpr double kStuckSeconds = 5;
constexpr size_t kMostInCycle = 8;

// A process may wait in its communicators one after another.
double pendingShareOf(const Process& process) {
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

// A rank that only sends gets its data from another on its host, by a way that the plugin does not see. So it
// counts as waiting whenever one of those does.
std::unordered_map<uint64_t, double> pendingShares(const Job& job) {
  std::unordered_map<uint64_t, double> shares;
  std::map<std::string, double> mostOnHost;
  for (const Process* process : job.processes()) {
    double& most = mostOnHost[process->origin.host];
    most = std::max(most, shares[process->origin.process] = pendingShareOf(*process));
  }
  for (const Process* process : job.processes()) {
    const bool receives = std::ranges::any_of(
        process->ports, [](const auto& port) { return port.second.receivedMessages > 0; });
    if (!receives) shares[process->origin.process] = mostOnHost[process->origin.host];
  }
  return shares;
}

bool hasMoved(const Link& link) {
  return link.gained.sentBytes + link.gained.receivedBytes + link.gained.sentMessages +
             link.gained.receivedMessages >
         0;
}

// The link with its oldest request, if nothing has moved in the process for a while.
const Link* stuckOn(const Process& process) {
  if (std::ranges::any_of(process.links, hasMoved)) return nullptr;
  const auto oldest = std::ranges::max_element(process.links, {}, &Link::oldestSeconds);
  return oldest != process.links.end() && oldest->oldestSeconds() >= kStuckSeconds ? &*oldest : nullptr;
}

std::string describeWait(const Process& waiter, const Link& link) {
  return formatted("%s has waited %s for it to %s", nameOf(Job::placeOf(waiter)).c_str(),
                   timeText(link.oldestSeconds()).c_str(),
                   telemetry::isSend(link.oldest.awaited) ? "receive" : "send");
}

std::string whoWaitsFor(const Job& job, const Place& place) {
  const size_t count = std::max<size_t>(job.countWaitingFor(place.process), 1);
  return formatted("%zu %s for %s", count, count == 1 ? "rank waits" : "ranks wait", nameOf(place).c_str());
}

// The ranks of its host that wait as little as it does. One of them may hold the others up over NVLink.
std::vector<std::string> suspectsBeside(const Process& late, const Job& job,
                                        const std::unordered_map<uint64_t, double>& pending) {
  std::vector<std::string> names;
  for (const Process* process : job.processes()) {
    const telemetry::Origin& origin = process->origin;
    if (origin.host != late.origin.host ||
        pending.at(origin.process) >= pending.at(late.origin.process) + kLateShare)
      continue;
    names.push_back(origin.rank < 0 ? formatted("process %u", origin.pid)
                                    : formatted("rank %d", origin.rank));
  }
  return names;
}

Finding deadlock(std::span<const Process* const> cycle) {
  std::vector<std::string> names;
  for (const Process* process : cycle.first(std::min(cycle.size(), kMostInCycle)))
    names.push_back(nameOf(Job::placeOf(*process)));
  if (cycle.size() > kMostInCycle)
    names.push_back(formatted("%zu more in turn", cycle.size() - kMostInCycle));
  return {Finding::Kind::Deadlock,
          "ranks wait for each other, over links that work: " + joined(names, " waits for ") +
              ", which waits for the first. Check that all make the same calls, in the same order and with "
              "the same counts",
          Job::placeOf(*cycle[0])};
}

}  // namespace

void findLateRanks(const Job& job, std::vector<Finding>& findings) {
  const std::unordered_map<uint64_t, double> pending = pendingShares(job);
  std::map<const Process*, std::pair<const Process*, const Link*>> longestWaits;
  for (const Process* waiter : job.processes()) {
    for (const Link& link : waiter->links) {
      const Process* peer = job.find(link.peerProcess);
      if (!peer || peer == waiter || peer->stopped || link.state > LinkState::FailedOver) continue;
      const double excess = link.shareOf(&Totals::pendingTime) - pending.at(link.peerProcess);
      if (std::min(excess, link.peerShare()) < kLateShare) continue;
      auto& longest = longestWaits[peer];
      if (!longest.second || link.peerShare() > longest.second->peerShare()) longest = {waiter, &link};
    }
  }
  for (const auto& [late, longest] : longestWaits) {
    const auto& [waiter, link] = longest;
    const Place place = Job::placeOf(*late);
    const double own = pending.at(place.process);
    const std::string evidence =
        stuckOn(*waiter) == link
            ? describeWait(*waiter, *link)
            : formatted("%s waits for it %s of the time, and it waits for others %s",
                        nameOf(Job::placeOf(*waiter)).c_str(),
                        shareText(link->shareOf(&Totals::pendingTime)).c_str(), shareText(own).c_str());
    const double severity = link->shareOf(&Totals::pendingTime) - own;
    if (const auto suspects = suspectsBeside(*late, job, pending); suspects.size() > 1) {
      findings.push_back({Finding::Kind::LateHost,
                          "host " + place.host + " is late: " + evidence + ". The cause is " +
                              joined(suspects, " or ") + "; the plugin cannot see their waits for each other",
                          {place.host},
                          {},
                          severity});
    } else {
      findings.push_back({Finding::Kind::LateRank,
                          whoWaitsFor(job, place) + ", which is late: " + evidence +
                              ". Look at its computation, its input and its GPU",
                          place,
                          {},
                          severity});
    }
  }
}

void followWaits(const Job& job, std::vector<Finding>& findings) {
  std::set<const Process*> visited;
  for (const Process* process : job.processes()) {
    std::vector<const Process*> chain;
    const Link* last = nullptr;
    for (; process && stuckOn(*process) && visited.insert(process).second;
         process = job.find(last->peerProcess)) {
      chain.push_back(process);
      last = stuckOn(*process);
    }
    if (!last) continue;
    Place end = job.peerOf(*last);
    end.port.clear();
    const std::string wait = describeWait(*chain.back(), *last);
    if (const auto first = std::ranges::find(chain, process); first != chain.end()) {
      findings.push_back(deadlock({first, chain.end()}));
    } else if (!process) {
      findings.push_back({Finding::Kind::UnseenPeer,
                          whoWaitsFor(job, end) + ", which was not looked at: " + wait +
                              ". Run `nccl-ucx top` on all the job's hosts to follow the wait",
                          end,
                          {},
                          last->oldestSeconds()});
    } else if (!stuckOn(*process) && std::ranges::none_of(process->links, hasMoved)) {
      findings.push_back({Finding::Kind::LateRank,
                          whoWaitsFor(job, end) + ", which has posted nothing: " + wait +
                              ". It may itself be waiting for another rank on its host",
                          end,
                          {},
                          last->oldestSeconds()});
    }
  }
}

}  // namespace nccl_ucx::cli::top
