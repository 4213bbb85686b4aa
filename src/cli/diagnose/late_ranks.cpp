// In a collective everybody waits for a neighbour. The late rank is the one that is waited for while it waits
// for nobody itself.

#include "cli/diagnose/names.h"
#include "cli/diagnose/rules.h"
#include "cli/host/units.h"

namespace nccl_ucx::cli::diagnose {
namespace {

constexpr double kLateShare = 0.2;
// Ranks that take turns, as in a pipeline, are all waited for.
constexpr double kTimesTypical = 3;

// The ranks of its host that wait as little as it does. One of them may hold the others up over NVLink.
std::vector<std::string> suspectsBeside(const Rank& late, const std::vector<const Rank*>& ofMachine) {
  std::vector<std::string> names;
  for (const Rank* rank : ofMachine) {
    if (rank->waitingShare < late.waitingShare + kLateShare) names.push_back(shortNameOf(*rank));
  }
  return names;
}

}  // namespace

void findLateRanks(const Model& model, Findings& findings) {
  // In a job that stands still, the waits have been followed to their end.
  if (std::ranges::any_of(findings, [](const Finding& each) {
        return each.kind == Kind::AbsentRank || each.kind == Kind::WaitingToConnect ||
               (each.kind >= Kind::LateRank && each.kind <= Kind::Deadlock);
      }))
    return;
  std::vector<double> awaited;
  std::vector<double> idle;
  std::map<uint32_t, std::vector<const Rank*>> machines;
  for (const Rank& rank : model.ranks) {
    if (rank.isSeen) machines[rank.machine].push_back(&rank);
    if (!rank.awaitedShare) continue;
    awaited.push_back(*rank.awaitedShare);
    idle.push_back(1 - rank.waitingShare);
  }
  const double least = std::max(kLateShare, kTimesTypical * typicalOf(awaited));
  const double typicalWaiting = 1 - typicalOf(idle);
  const std::vector<bool> held = heldRanks(model, findings);
  for (uint32_t i = 0; i < model.ranks.size(); ++i) {
    const Rank& rank = model.ranks[i];
    // A rank behind a slow link is waited for, but waits as long as the others.
    if (held[i] || rank.awaitedShare.value_or(0) < least || typicalWaiting - rank.waitingShare < kLateShare)
      continue;
    const std::string evidence = "peers wait for it " + shareText(*rank.awaitedShare) +
                                 " of the time while it has posted nothing. It waits " +
                                 shareText(rank.waitingShare) + " of the time, and the typical rank " +
                                 shareText(typicalWaiting);
    if (const auto suspects = suspectsBeside(rank, machines[rank.machine]); suspects.size() > 1) {
      findings.push_back({Kind::LateHost,
                          "host " + hostOf(rank) + " is late: " + evidence + ". The cause is one of " +
                              someOf(suspects, 16) + "; the plugin cannot see their waits for each other",
                          {i},
                          {},
                          *rank.awaitedShare});
    } else {
      findings.push_back(
          {Kind::LateRank,
           nameOf(rank) + " is late: " + evidence + ". Look at its computation, its input and its GPU",
           {i},
           {},
           *rank.awaitedShare});
    }
  }
}

}  // namespace nccl_ucx::cli::diagnose
