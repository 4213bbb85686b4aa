// Findings that the plugin has made itself: lost and stopped peers, dead links and failovers.

#include <set>

#include "cli/diagnose/names.h"
#include "cli/diagnose/rules.h"

namespace nccl_ucx::cli::diagnose {
namespace {

Finding stoppedRank(const Model& model, uint32_t rank) {
  return {Kind::StoppedRank,
          nameOf(model.ranks[rank]) +
              " is not running, though its host is: it is stopped, in a debugger, or swapped out",
          {rank}};
}

}  // namespace

void findFaults(const Model& model, Findings& findings) {
  using enum telemetry::LinkState;
  constexpr const char* kAdvice = "; check the MTU, the firewall and the cables";
  for (uint32_t rank = 0; rank < model.ranks.size(); ++rank) {
    if (model.ranks[rank].isStopped) findings.push_back(stoppedRank(model, rank));
  }
  Findings dead;
  std::set<uint32_t> withoutCarrier;
  for (const auto& [state, own, peer, detail] : model.troubles) {
    const Rank& other = model.ranks[peer.rank];
    if (model.ranks[own.rank].isStopped) continue;  // what it says is stale
    if (state == Lost) {
      findings.push_back(
          {Kind::LostPeer,
           nameOf(model.ranks[own.rank]) + " lost its connections with " + nameOf(other) + ": " + detail,
           {peer.rank}});
    } else if (state == NoCarrier) {
      withoutCarrier.insert(own.port);
      findings.push_back(
          {Kind::NoCarrier,
           "port " + portOf(model, own) + " has no carrier; check the cable, the optic and the switch", own});
    } else if (state == PeerStopped && !other.isSeen) {
      findings.push_back(stoppedRank(model, peer.rank));
    } else if (state == Stalled && !other.isStopped) {
      dead.push_back(
          {Kind::DeadLink, "nothing is acknowledged on " + linkOf(model, own, peer) + kAdvice, own, peer});
    } else if (state == FailedOver) {
      findings.push_back({Kind::Failover,
                          linkOf(model, own, peer) + " has failed, and its traffic is on " + detail, own,
                          peer});
    }
  }
  std::erase_if(dead, [&](const Finding& link) { return withoutCarrier.contains(link.to->port); });
  const auto describe = [&](End port, const Findings& /*links*/) {
    return "nothing is acknowledged between port " + portOf(model, port) + " and several peers" + kAdvice;
  };
  blameCommonPorts(model, {}, Kind::DeadPort, describe, dead);
  findings.insert(findings.end(), dead.begin(), dead.end());
}

}  // namespace nccl_ucx::cli::diagnose
