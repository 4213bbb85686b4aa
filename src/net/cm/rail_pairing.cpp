#include "net/cm/rail_pairing.h"

#include <algorithm>

#include "base/log.h"

namespace nccl_ucx::net::cm {
namespace {

// A caller's port that is not our neighbour may be on a network that only its own host has. The port that its
// packets really leave by is then the one that we can answer.
oob::PortInfo afterDetour(const oob::Connect& call, const oob::PortInfo& theirs, const oob::PortInfo& ours,
                          const Router& router) {
  const auto detour = std::ranges::find_if(call.detours, [&](const oob::Detour& each) {
    return each.from == theirs.index && each.towards.ip == ours.address.ip;
  });
  const bool isTaken =
      detour != call.detours.end() && router.route(ours.index, addressOf(theirs)) < oob::Route::Kind::Link;
  return isTaken ? detour->over : theirs;
}

// Null unless it is certain.
const char* whyUnreachable(const oob::RailInfo& rail, const oob::Connect& call, const Side& side,
                           const Router& router) {
  if (!rail.receiver.isTcp()) return nullptr;
  const oob::Address caller = addressOf(rail.sender);
  if (router.leadsBack(rail.receiver.index, caller, call.peer.hostId != side.self.hostId))
    return "this host has the same address";
  // Under failover the route may be gone for a while only, and the rail moves meanwhile.
  if (!rail.receiver.failover && router.route(rail.receiver.index, caller) == oob::Route::Kind::None)
    return "this host has no route to it";
  return nullptr;
}

}  // namespace

// The two ends may be fused differently, so the ports of the smaller device are used in turn.
std::vector<oob::RailInfo> pairPorts(const oob::Connect& call, const Side& side, const Router& router) {
  std::vector<oob::RailInfo> rails;
  for (size_t i = 0; i < std::max(call.ports.size(), side.ports.size()); ++i) {
    const oob::PortInfo& asked = call.ports[i % call.ports.size()];
    const oob::PortInfo ours =
        side.worker->portInfo(router.portTowards(side.ports[i % side.ports.size()].index, addressOf(asked)));
    const oob::PortInfo theirs = afterDetour(call, asked, ours, router);
    if (const auto why = oob::disagreement(call.peer, theirs, side.self, ours))
      throw Error(Status::InvalidUsage, *why);
    const auto isSame = [&](const oob::RailInfo& rail) {
      return rail.sender.index == theirs.index && rail.receiver.index == ours.index;
    };
    if (std::ranges::none_of(rails, isSame)) rails.push_back({theirs, ours});
  }
  const auto isUnreachable = [&](const oob::RailInfo& rail) {
    return whyUnreachable(rail, call, side, router);
  };
  // With nothing better, they are tried, and their failure names them.
  if (rails.size() == 1 || std::ranges::all_of(rails, isUnreachable)) return rails;
  std::erase_if(rails, [&](const oob::RailInfo& rail) {
    const char* why = whyUnreachable(rail, call, side, router);
    if (why) {
      log::info("not using %s to reach %s: %s", rail.receiver.name.c_str(),
                oob::nameOf(call.peer, rail.sender).c_str(), why);
    }
    return why != nullptr;
  });
  return rails;
}

std::vector<oob::RailInfo> pairStandbys(const oob::Connect& call, const Side& side, const Router& router,
                                        const std::vector<oob::RailInfo>& rails) {
  if (rails.size() > 1 || call.standby.empty() || side.standby.empty()) return {};
  const oob::PortInfo& theirs = call.standby.front();
  const oob::RailInfo standby{theirs, side.worker->portInfo(router.standbyTowards(
                                          rails.front().receiver.index, side.standby.front().index, theirs))};
  if (theirs.index == rails.front().sender.index || whyUnreachable(standby, call, side, router) ||
      oob::disagreement(call.peer, theirs, side.self, standby.receiver)) {
    log::info(
        "a connection on %s has no standby: the peer's standby, %.64s, already carries it or cannot be "
        "paired with %s",
        rails.front().receiver.name.c_str(), theirs.name.c_str(), standby.receiver.name.c_str());
    return {};
  }
  return {standby};
}

}  // namespace nccl_ucx::net::cm
