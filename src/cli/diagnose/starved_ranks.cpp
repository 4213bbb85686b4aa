// A rank that gets too little CPU is slow to take its data and to pass it on, which looks like a slow link.

#include "cli/diagnose/names.h"
#include "cli/diagnose/rules.h"
#include "cli/host/units.h"

namespace nccl_ucx::cli::diagnose {
namespace {

constexpr double kStarvedShare = 0.25;
// Of the quota's periods, and of the time in which its threads could have run.
constexpr double kMostOften = 0.5;
// Where the typical rank waits longer than this for a core, a rank that waits more may just be unlucky.
constexpr double kQuietQueue = 0.1;

// Empty if it has enough.
std::string describeLack(const Cpu& cpu, double typicalQueue) {
  const std::string paused = "it was paused for " + shareText(cpu.pausedShare) + " of the time";
  const std::string queued = "its threads waited for a core " + shareText(cpu.queuedShare) + " of the time";
  const bool isPaused = cpu.pausedShare >= kStarvedShare;
  const bool isQueued = cpu.queuedShare >= kMostOften;
  if (cpu.throttledShare >= kMostOften && (isPaused || isQueued)) {
    return (isPaused ? paused : queued) + ", and its cgroup ran into its CPU quota in " +
           shareText(cpu.throttledShare) + " of the periods. Raise the quota, or the pod's CPU limit";
  }
  if (isQueued && cpu.cores == 1)
    return "it is bound to one core, and " + queued +
           ". Give it more, as with `srun -c` or `mpirun --bind-to none`";
  if (isPaused)
    return paused + ". Look for a CPU quota, other work on its cores, swapping, or a tool that stops it";
  if (isQueued && typicalQueue < kQuietQueue) return queued + ". Look for other work on its cores";
  return {};
}

}  // namespace

void findStarvedRanks(const Model& model, Findings& findings) {
  std::vector<double> queues;
  for (const Rank& rank : model.ranks) {
    if (rank.cpu && rank.hasMoved) queues.push_back(rank.cpu->queuedShare);
  }
  const double typicalQueue = typicalOf(queues);
  for (uint32_t i = 0; i < model.ranks.size(); ++i) {
    const Rank& rank = model.ranks[i];
    if (!rank.cpu || !rank.hasMoved || rank.isStopped) continue;
    if (const std::string lack = describeLack(*rank.cpu, typicalQueue); !lack.empty())
      findings.push_back(
          {Kind::StarvedRank, nameOf(rank) + " lacks CPU: " + lack, {i}, {}, rank.cpu->pausedShare});
  }
}

}  // namespace nccl_ucx::cli::diagnose
