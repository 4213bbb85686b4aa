#include "proto/recovery/failover.h"

#include <algorithm>

#include "base/log.h"

namespace nccl_ucx::proto {

Failover::~Failover() {
  for (const auto& [rail, history] : histories_) {
    if (history.isOut) events_.onAbsenceEnded(rail->local().name, false);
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
    Probe* probe = findProbe({.localPort = link.local.index,
                              .remotePort = link.remote.index,
                              .group = oob::PathName::kProbeGroup});
    history.probes.push_back(probe ? probe : &probes_.emplace_back(peer_.paths, link));
  }
  histories_.emplace(&rail, std::move(history));
}

Probe* Failover::findProbe(const oob::PathName& name) {
  const auto found = std::ranges::find_if(probes_, [&](Probe& probe) { return probe.rail().has(name); });
  return found == probes_.end() ? nullptr : &*found;
}

void Failover::follow(Rail& rail, const oob::EndpointAddress& frame) {
  if (frame.epoch > rail.position().epoch && frame.link < rail.position().links.size() &&
      histories_.contains(&rail))
    move(rail, frame.link, frame.epoch);
}

void Failover::watch(Rail& rail, Duration quiet, Duration step, const Patience& patience) {
  History& history = histories_.at(&rail);
  const Position& position = rail.position();
  const bool hasDelivered = quiet < history.sinceChange;
  history.sinceChange += step;
  history.sinceMove += step;
  if (history.sinceReturn) *history.sinceReturn += step;
  if (hasDelivered) history.lastTried.reset();
  if (hasDelivered && position.isHome() && std::exchange(history.isOut, false)) {
    events_.onAbsenceEnded(rail.local().name, true);
    peer_.markFault("link back", rail.local().name, "it carries its traffic again");
  }

  const auto isBroken = [](const Path& path) {
    return path.state() == Path::State::Broken && !path.isDispensable();
  };
  if (quiet >= patience.suspicion() || std::ranges::any_of(rail.paths(), isBroken)) {
    for (Probe* probe : history.probes) probe->want(true);
    // The first wait lets the present link's probe open and be answered. A link that passes it, and on which
    // a new endpoint has not helped, drops only the rail's own packets, as with a wrong MTU on RDMA.
    const Duration stuck = std::min(quiet, history.sinceMove);
    const Duration good = history.probes[position.current]->goodFor();
    if (good == Duration() ? stuck >= 2 * patience.suspicion() + 4 * patience.roundTrip
                           : std::min(stuck, good) >= 2 * patience.grace())
      moveElsewhere(rail, history);
  } else if (!position.isHome() && leads_) {
    Probe& home = *history.probes[position.home];
    home.want(false);
    if (std::min(home.goodFor(), history.sinceMove) >= kHoldDown * (1 << history.flaps))
      move(rail, position.home, nextEpoch(rail));
  }
}

bool Failover::isWorthRetrying(const Rail& rail) const {
  return histories_.at(&rail).probes[rail.position().current]->goodFor() > Duration();
}

// The peer may see no stall and move the rail home, so the links take turns from the last one tried.
void Failover::moveElsewhere(Rail& rail, History& history) {
  const Position& position = rail.position();
  for (size_t step = 1; step <= position.links.size(); ++step) {
    const auto link =
        static_cast<uint8_t>((history.lastTried.value_or(position.current) + step) % position.links.size());
    // One answer proves little: a peer that was only stopped is about to answer on every link.
    if (link == position.current || history.probes[link]->goodFor() <= 2 * kTick) continue;
    history.lastTried = link;
    return move(rail, link, nextEpoch(rail));
  }
}

void Failover::move(Rail& rail, uint8_t link, uint64_t epoch) {
  constexpr unsigned kMostDoublings = 5;
  History& history = histories_.at(&rail);
  const Position& position = rail.position();
  log::detail("moving the traffic with %s from %s to %s",
              oob::nameOf(peer_.info, position.link().remote).c_str(), position.link().local.name.c_str(),
              position.links[link].local.name.c_str());
  if (link == position.home && !position.isHome()) {
    history.sinceReturn = Duration();
  } else if (position.isHome() || epoch / 2 != position.epoch / 2) {  // or both ends began this move at once
    report(rail, position.links[link]);
  }
  if (position.isHome() && link != position.home)
    history.flaps = history.sinceReturn < kFlapMemory && history.sinceReturn
                        ? std::min(history.flaps + 1, kMostDoublings)
                        : 0;
  history.sinceMove = history.sinceChange = {};
  rail.moveTo(link, epoch);
}

void Failover::onReopened(Rail& rail) {
  if (!histories_.contains(&rail)) return;
  History& history = histories_.at(&rail);
  if (!history.isOut || history.sinceChange > kGrace) report(rail, rail.position().link());
  history.sinceChange = {};
}

void Failover::report(Rail& rail, const Link& to) {
  const Link& from = rail.position().link();
  WorkerContext& worker = peer_.paths.worker;
  if (!std::exchange(histories_.at(&rail).isOut, true)) events_.onLeftHome(rail.local().name);
  events_.onFault(from.local.name, to.local.name, oob::nameOf(peer_.info, from.remote),
                  worker.transport.hasCarrier(from.local.index), worker.time.now());
  ++rail.meter().totals.failovers;
  peer_.markFault("failover", from.local.name, "its traffic is now on " + to.local.name);
}

}  // namespace nccl_ucx::proto
