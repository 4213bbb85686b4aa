#include "cli/report/lateness.h"

#include <limits>

namespace nccl_ucx::cli::report {
namespace {

constexpr double kNever = std::numeric_limits<double>::infinity();

// For each process, on its own clock: when a peer had posted its half of a message and this one had not.
std::vector<std::vector<Interval>> waitsOfPeers(const Job& job) {
  std::vector<std::vector<Interval>> waits(job.processes.size());
  for (const Link& link : job.links) {
    for (const Message& message : link.messages) {
      // Ranks finish connecting at different times.
      if (message.opening) continue;
      const double senderLate = message.departed - message.receivePosted;
      if (senderLate > 0)
        waits[link.from.process].push_back({message.sendPosted - senderLate, message.sendPosted});
      else
        waits[link.to.process].push_back({message.departed, message.receivePosted});
    }
  }
  for (std::vector<Interval>& ofOne : waits) unite(ofOne);
  return waits;
}

Lateness latenessIn(const std::vector<Interval>& posted, const std::vector<Interval>& waits, double until) {
  Lateness lateness;
  for (size_t i = 1; i < posted.size() && posted[i].begin <= until; ++i) {
    const Interval pause{posted[i - 1].end, posted[i].begin};
    const double waited = overlap(waits, pause);
    lateness.idle += pause.length();
    lateness.time += waited;
    lateness.longest = std::max(lateness.longest, waited);
  }
  lateness.span = std::min(until, posted.back().end) - posted.front().begin;
  return lateness;
}

struct Machine {
  std::vector<Interval> posted;
  bool sends = false;
  bool receives = false;
  bool complete = true;  // all its processes have traces, and those have no gaps
  double cutShortAt = kNever;
};

std::vector<Machine> machinesOf(const Job& job) {
  std::vector<Machine> machines(job.machines);
  for (const Process& process : job.processes) {
    Machine& machine = machines[process.machine];
    machine.posted.insert(machine.posted.end(), process.posted.begin(), process.posted.end());
    machine.sends = machine.sends || process.sends;
    machine.receives = machine.receives || process.receives;
    machine.complete = machine.complete && process.isTraced() && !process.lostEventsAt;
    machine.cutShortAt = std::min(machine.cutShortAt, process.cutShortAt.value_or(kNever));
  }
  for (Machine& machine : machines) unite(machine.posted);
  return machines;
}

bool goesBothWays(const Process& process) {
  return process.sends && process.receives;
}

}  // namespace

std::vector<std::optional<Lateness>> measureLateness(const Job& job) {
  const std::vector<std::vector<Interval>> waits = waitsOfPeers(job);
  const std::vector<Machine> machines = machinesOf(job);
  std::vector<std::optional<Lateness>> lateness(job.processes.size());
  for (size_t i = 0; i < job.processes.size(); ++i) {
    const Process& process = job.processes[i];
    const Machine& machine = machines[process.machine];
    if (process.posted.empty() || process.lostEventsAt) continue;
    // A rank that only sends gets its data over NVLink, where no trace shows it waiting. So it has paused
    // only when its whole machine has.
    if (goesBothWays(process))
      lateness[i] = latenessIn(process.posted, waits[i], process.cutShortAt.value_or(kNever));
    else if (machine.complete && machine.sends && machine.receives)
      lateness[i] = latenessIn(machine.posted, waits[i], machine.cutShortAt);
  }
  return lateness;
}

}  // namespace nccl_ucx::cli::report
