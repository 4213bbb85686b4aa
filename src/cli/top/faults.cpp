// Findings that the plugin has made itself: lost and stopped peers, dead links and failovers.

#include <set>

#include "cli/top/diagnosis.h"

namespace nccl_ucx::cli::top {
namespace {

using Kind = Finding::Kind;

Finding stoppedRank(Place place) {
  place.port.clear();
  return {Kind::StoppedRank,
          nameOf(place) + " is not running, though its host is: it is stopped, in a debugger, or swapped out",
          place};
}

std::string describeDeadPort(const Place& port, const std::vector<Finding>& /*links*/) {
  return "port " + portOf(port) +
         " passes nothing to or from several peers; check the host, its cable and its switch port";
}

}  // namespace

void findFaults(const Job& job, std::vector<Finding>& findings) {
  std::vector<Finding> dead;
  std::set<std::pair<std::string, std::string>> withoutCarrier;
  for (const Process* process : job.processes()) {
    if (process->stopped) {
      findings.push_back(stoppedRank(Job::placeOf(*process)));
      continue;  // its counters are stale
    }
    for (const Link& link : process->links) {
      const Place self = Job::placeOf(*process, link.port);
      Place peer = job.peerOf(link);
      const Process* seen = job.find(link.peerProcess);
      if (link.state == LinkState::Lost) {
        peer.port.clear();
        findings.push_back({Kind::LostPeer,
                            nameOf(self) + " lost its connections with " + nameOf(peer) + ": " + link.failure,
                            peer});
      } else if (link.state == LinkState::NoCarrier) {
        withoutCarrier.emplace(self.host, self.port);
        findings.push_back(
            {Kind::NoCarrier,
             "port " + portOf(self) + " has no carrier; check the cable, the optic and the switch", self});
      } else if (link.state == LinkState::PeerStopped && !seen) {
        findings.push_back(stoppedRank(peer));
      } else if (link.state == LinkState::Stalled && !(seen && seen->stopped)) {
        dead.push_back({Kind::DeadLink,
                        "nothing is acknowledged on the link from " + portOf(self) + " to " + portOf(peer) +
                            "; check the cables, the firewall and the MTU",
                        self, peer, link.oldestSeconds()});
      } else if (link.state == LinkState::FailedOver) {
        Place home = self;
        home.port = link.homePort;
        peer.port = link.homePeerPort;
        findings.push_back({Kind::Failover,
                            "the link from " + portOf(home) + " to " + portOf(peer) +
                                " has failed, and its traffic is on " + link.port,
                            home, peer});
      }
    }
  }
  std::erase_if(dead, [&](const Finding& link) {
    return withoutCarrier.contains({link.to.value().host, link.to.value().port});
  });
  blameCommonPorts(dead, Kind::DeadPort, describeDeadPort);
  findings.insert(findings.end(), dead.begin(), dead.end());
}

}  // namespace nccl_ucx::cli::top
