// NCCL connects when a collective first needs it, and never tells a listener whom to expect. So the absent
// rank is found as the one that does not wait.

#include <set>

#include "cli/diagnose/names.h"
#include "cli/diagnose/rules.h"
#include "cli/host/units.h"

namespace nccl_ucx::cli::diagnose {
namespace {

constexpr size_t kMostAbsentRanks = 16;

// The launcher's ranks that have not started the plugin. If those are most, it is our view that is partial.
std::vector<int> unseenRanks(const Model& model) {
  std::set<int> seen;
  for (const Rank& rank : model.ranks) {
    if (rank.isSeen && rank.place.rank >= 0) seen.insert(rank.place.rank);
  }
  std::vector<int> unseen;
  for (int rank = 0; rank < model.size && 2 * std::ssize(seen) > model.size; ++rank) {
    if (!seen.contains(rank)) unseen.push_back(rank);
  }
  return unseen;
}

bool isIdle(const Rank& rank) {
  return rank.isSeen && !rank.hasMoved && !rank.oldest && rank.connectingSeconds == 0;
}

// Idle ranks may also have made their own connections, or have only NVLink to their neighbours. But a host
// that has never begun a connection has been in no collective.
std::vector<uint32_t> suspectsIn(const Model& model) {
  std::set<uint32_t> connected;
  for (const Rank& rank : model.ranks) {
    if (rank.unconnectedSeconds == 0) connected.insert(rank.machine);
  }
  std::vector<uint32_t> idle;
  std::vector<uint32_t> ofUnconnectedHosts;
  for (uint32_t i = 0; i < model.ranks.size(); ++i) {
    if (!isIdle(model.ranks[i])) continue;
    (connected.contains(model.ranks[i].machine) ? idle : ofUnconnectedHosts).push_back(i);
  }
  if (!ofUnconnectedHosts.empty()) return ofUnconnectedHosts;
  const bool seesAll =
      std::ranges::all_of(model.ranks, &Rank::isSeen) && std::ssize(model.ranks) >= model.size;
  return seesAll ? idle : std::vector<uint32_t>();
}

struct Waiters {
  std::vector<std::string> names;
  uint32_t longest = 0;
  double seconds = 0;

  std::string text(const char* what) const {
    return someOf(names) + (names.size() == 1 ? " has" : " have") + formatted(" waited %.0f s ", seconds) +
           what;
  }
};

Waiters waitersBy(const Model& model, double Rank::*seconds) {
  Waiters waiters;
  for (uint32_t i = 0; i < model.ranks.size(); ++i) {
    const Rank& rank = model.ranks[i];
    if (rank.*seconds == 0 || rank.hasMoved) continue;  // NCCL abandons some listeners
    waiters.names.push_back(shortNameOf(rank));
    if (rank.*seconds <= waiters.seconds) continue;
    waiters.seconds = rank.*seconds;
    waiters.longest = i;
  }
  return waiters;
}

void blameUnseen(Model& model, const std::vector<int>& unseen, const std::string& wait, Findings& findings) {
  for (size_t i = 0; i < std::min(unseen.size(), kMostAbsentRanks); ++i) {
    findings.push_back({Kind::AbsentRank,
                        formatted("rank %d of %d was not seen, and ", unseen[i], model.size) + wait +
                            ". It has not started NCCL, has ended, or is on a host that was not looked at",
                        {static_cast<uint32_t>(model.ranks.size())}});
    model.ranks.push_back({.place = {.host = {}, .rank = unseen[i]}, .machine = UINT32_MAX});
  }
}

void blameIdle(const Model& model, const std::vector<uint32_t>& idle, const Waiters& waiters,
               Findings& findings) {
  const std::string wait = waiters.text("to connect");
  std::vector<std::string> names;
  std::set<uint32_t> machines;
  for (const uint32_t rank : idle) {
    names.push_back(shortNameOf(model.ranks[rank]));
    machines.insert(model.ranks[rank].machine);
  }
  if (machines.size() > 1) {
    return findings.push_back(
        {Kind::WaitingToConnect,
         wait + ". One of those that do not wait has not entered the collective: " + someOf(names, 16),
         {waiters.longest}});
  }
  const Rank& first = model.ranks[idle[0]];
  const std::string who =
      idle.size() == 1 ? nameOf(first) : "on " + hostOf(first) + ", one of " + someOf(names, 16);
  findings.push_back(
      {Kind::AbsentRank,
       who + " has not entered the collective for which " + wait + ". Look at what it does instead",
       {idle[0]}});
}

}  // namespace

void findAbsentRanks(Model& model, Findings& findings) {
  if (std::ranges::any_of(findings, [](const Finding& each) { return each.kind != Kind::Failover; })) return;
  const std::vector<int> unseen = unseenRanks(model);
  const Waiters connecting = waitersBy(model, &Rank::connectingSeconds);
  if (connecting.seconds < kStuckSeconds) {
    // NCCL starts the plugin before its ranks meet. A job on one host makes no connection in any case.
    const Waiters starting = waitersBy(model, &Rank::unconnectedSeconds);
    const bool spansHosts = std::ranges::any_of(
        model.ranks, [&](const Rank& rank) { return rank.place.host != model.ranks[0].place.host; });
    if (starting.seconds >= kStuckSeconds && starting.names.size() == model.ranks.size() && spansHosts)
      blameUnseen(model, unseen, starting.text("without a connection"), findings);
    return;
  }
  const std::string wait = connecting.text("to connect");
  if (const std::vector<uint32_t> idle = suspectsIn(model); !idle.empty())
    return blameIdle(model, idle, connecting, findings);
  if (!unseen.empty()) return blameUnseen(model, unseen, wait, findings);
  findings.push_back(
      {Kind::WaitingToConnect,
       wait + ". Either a rank that was not looked at has not entered the collective, or the ranks are "
              "in different calls, or a firewall is in the way",
       {connecting.longest}});
}

}  // namespace nccl_ucx::cli::diagnose
