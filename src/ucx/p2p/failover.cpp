#include "ucx/p2p/failover.h"

#include <algorithm>

#include "base/log.h"
#include "base/text.h"

namespace nccl_ucx::ucx::p2p {
namespace {

using std::chrono::milliseconds;
using std::chrono::seconds;

// How long a rail may stall before its links are probed, and before it leaves one that does not answer.
constexpr milliseconds kProbeAfter{400};
constexpr milliseconds kLeaveAfter{800};
// A link that answers may just be slow, so a rail waits this long on it, doubled for each strike.
constexpr seconds kPatience{3};
// A link counts once it has answered for this long. By then a peer that was only stopped has acknowledged.
constexpr milliseconds kSteadyTime{200};
// A probe that first answers this late in a stall shows that the link was down, and has returned.
constexpr milliseconds kLateAnswer{1200};
// Before a rail returns home. It doubles with each flap.
constexpr seconds kHoldDown{2};
constexpr unsigned kMostDoublings = 5;
constexpr seconds kMemory{120};

bool leads(const oob::Routing& routing) {
  return std::pair(routing.from.worker, routing.from.number) <
         std::pair(routing.to.worker, routing.to.number);
}

bool isBroken(const Rail& rail) {
  return std::ranges::count(rail.paths(), Path::State::Broken, &Path::state) > 0;
}

}  // namespace

Failover::Failover(PathContext& context, Path::Owner& owner, Peer& peer, ControlPlane& control,
                   ProcessContext& process)
    : context_(context),
      owner_(owner),
      peer_(peer),
      control_(control),
      process_(process),
      leads_(leads(control.routing())) {
  control.replaceEarly();
}

Failover::~Failover() {
  for (const auto& [rail, history] : histories_) {
    if (history.isOut) process_.linkEvents.onAbsenceEnded(rail->local().name, false);
  }
}

// FNV-1a.
uint32_t Failover::groupOf(const std::vector<Link>& links) const {
  uint32_t hash = 2166136261U;
  for (const Link& link : links) {
    for (const bool leaders : {true, false})
      hash = (hash ^ (leaders == leads_ ? link.local : link.remote).index) * 16777619U;
  }
  return std::max(hash, oob::PathName::kProbeGroup + 1);
}

void Failover::add(Rail& rail) {
  History history;
  for (const Link& link : rail.position().links) {
    const oob::PathName name{
        .localPort = link.local.index, .remotePort = link.remote.index, .group = oob::PathName::kProbeGroup};
    const auto found = std::ranges::find_if(probes_, [&](Probe& probe) { return probe.rail().has(name); });
    history.probes.push_back(found != probes_.end() ? &*found
                                                    : &probes_.emplace_back(context_, owner_, peer_, link));
  }
  histories_.emplace(&rail, std::move(history));
}

Rail* Failover::findProbe(const oob::PathName& name) {
  const auto found = std::ranges::find_if(probes_, [&](Probe& probe) { return probe.rail().has(name); });
  return found == probes_.end() ? nullptr : &found->rail();
}

bool Failover::follow(Rail& rail, const oob::EndpointAddress& frame, Clock::time_point now) {
  const Position& position = rail.position();
  if (!isBefore(position.epoch, frame.epoch)) return frame.epoch == position.epoch;
  if (frame.link >= position.links.size())
    throw Error(Status::Remote, "it sent a control message with a value out of range");
  if (histories_.contains(&rail)) {
    move(rail, frame.link, frame.epoch, now);
  } else {
    rail.moveTo(frame.link, frame.epoch);
  }
  return true;
}

void Failover::watch(Rail& rail, std::optional<Clock::time_point> stalledSince, Clock::time_point now) {
  History& history = histories_.at(&rail);
  if (history.isOut && rail.position().isHome() && (!stalledSince || *stalledSince > history.lastMove)) {
    history.isOut = false;
    process_.linkEvents.onAbsenceEnded(rail.local().name, true);
    process_.markFault("link back", rail.local().name, peer_.info, "it carries its traffic again");
  }
  if (!stalledSince || *stalledSince > history.lastMove) history.lastTried.reset();
  if (!stalledSince || (now - *stalledSince < kProbeAfter && !isBroken(rail)))
    return considerReturn(rail, history, now);
  for (Probe* probe : history.probes) probe->want(true);
  const std::optional<uint8_t> link =
      chooseLink(rail, history, std::max(*stalledSince, history.lastMove), now);
  if (!link) return;
  if (*link != rail.position().current) history.lastTried = link;
  move(rail, *link, nextEpoch(rail), now);
}

std::optional<uint8_t> Failover::chooseLink(const Rail& rail, History& history,
                                            Clock::time_point stalledSince, Clock::time_point now) {
  const Position& position = rail.position();
  const auto isSteady = [&](size_t link) {
    const std::optional<Clock::time_point> since = history.probes[link]->goodSince(now);
    return since && now - *since >= kSteadyTime;
  };
  // The peer may see no stall and move the rail home, so the links take turns from the last one tried.
  std::optional<uint8_t> other;
  for (size_t step = 1; step <= position.links.size() && !other; ++step) {
    const size_t link = (history.lastTried.value_or(position.current) + step) % position.links.size();
    if (link != position.current && isSteady(link)) other = static_cast<uint8_t>(link);
  }

  const Clock::duration stall = now - stalledSince;
  const std::optional<Clock::time_point> answersSince = history.probes[position.current]->goodSince(now);
  if (!answersSince) return stall >= kLeaveAfter ? other : std::nullopt;
  if (isBroken(rail))
    return now - history.lastMove >= kProbeAfter ? std::optional(position.current) : std::nullopt;
  if (!isSteady(position.current)) return std::nullopt;
  if (*answersSince - stalledSince >= kLateAnswer) return position.current;

  // The probe passes. Either the rail's own packets do not, as with a wrong MTU on RDMA, or they take long.
  if (now - history.lastMove > kMemory) history.strikes = 0;
  const Clock::duration longest = Clock::duration(peer_.settings.peerTimeout) / 4;
  if (stall < std::min<Clock::duration>(kPatience * (1 << history.strikes), longest)) return std::nullopt;
  history.strikes = std::min(history.strikes + 1, kMostDoublings);
  return other.value_or(position.current);
}

void Failover::considerReturn(Rail& rail, History& history, Clock::time_point now) {
  const Position& position = rail.position();
  if (position.isHome() || !leads_) return;
  Probe& home = *history.probes[position.home];
  home.want(false);
  const std::optional<Clock::time_point> since = home.goodSince(now);
  if (since && now - std::max(*since, history.lastMove) >= kHoldDown * (1 << history.flaps))
    move(rail, position.home, nextEpoch(rail), now);
}

void Failover::move(Rail& rail, uint8_t link, uint32_t epoch, Clock::time_point now) {
  History& history = histories_.at(&rail);
  const Position& position = rail.position();
  const Link& from = position.link();
  const Link& to = position.links[link];
  const std::string peer = oob::nameOf(peer_.info, from.remote);
  log::detail("moving the traffic with %s from %s to %s (failover epoch %u)", peer.c_str(),
              from.local.name.c_str(), to.local.name.c_str(), epoch);

  if (!std::exchange(history.isOut, true)) process_.linkEvents.onLeftHome(rail.local().name);
  if (!position.isHome() && link == position.home) {
    history.lastReturn = now;
  } else if (position.isHome() || epoch / 2 != position.epoch / 2) {  // or both ends began this move at once
    process_.linkEvents.onFault(from.local.name, to.local.name, peer,
                                context_.transport.hasCarrier(from.local.index), now);
    ++rail.meter().totals.failovers;
    process_.markFault("failover", from.local.name, peer_.info, "its traffic is now on " + to.local.name);
  }
  if (position.isHome() && link != position.home) {
    const bool flaps = history.lastReturn && now - *history.lastReturn < kMemory;
    history.flaps = flaps ? std::min(history.flaps + 1, kMostDoublings) : 0;
  }
  history.lastMove = now;
  rail.moveTo(link, epoch);
}

void Failover::tickProbes(Clock::time_point now) {
  for (Probe& probe : probes_) probe.tick(now, control_, nextEpoch(probe.rail()));
}

}  // namespace nccl_ucx::ucx::p2p
