#include "cli/report/late_ranks.h"

#include <limits>
#include <map>

namespace nccl_ucx::cli::report {
namespace {

constexpr double kTimesTypical = 3;   // a late rank is waited for this many times as long as the typical one
constexpr double kLeastShare = 0.15;  // and for this much of its time
// One short pause is the operating system's doing as often as not.
constexpr double kLongPause = 2e6;
constexpr double kLeastTime = 50e3;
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
  std::vector<double> waited;
  for (size_t i = 1; i < posted.size() && posted[i].begin <= until; ++i) {
    const Interval pause{posted[i - 1].end, posted[i].begin};
    waited.push_back(overlap(waits, pause));
    lateness.idle += pause.length();
    lateness.time += waited.back();
    lateness.longest = std::max(lateness.longest, waited.back());
  }
  lateness.pauses = std::ranges::count_if(waited, [&](double time) { return time > lateness.longest / 10; });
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

// The lower median, so that of two ranks the late one is compared with the other.
double typicalOf(const RankVerdict& verdict, double Lateness::*member) {
  std::vector<double> values;
  for (const std::optional<Lateness>& lateness : verdict.lateness) {
    if (lateness) values.push_back((*lateness).*member);
  }
  std::ranges::sort(values);
  return values.empty() ? 0 : values[(values.size() - 1) / 2];
}

// Ranks that take turns, as in a pipeline, are all waited for. A rank that is behind a slow link is waited
// for, but pauses no longer than the others.
bool isLate(const Lateness& lateness, double typicalTime, double typicalIdle) {
  const double least = std::max(kLeastTime, kLeastShare * lateness.span);
  const double counted = lateness.longest >= kLongPause ? lateness.time : lateness.time - lateness.longest;
  return counted >= least && lateness.time >= kTimesTypical * typicalTime &&
         lateness.idle - typicalIdle >= least;
}

}  // namespace

RankVerdict findStragglers(const Job& job) {
  const std::vector<std::vector<Interval>> waits = waitsOfPeers(job);
  const std::vector<Machine> machines = machinesOf(job);
  RankVerdict verdict;
  verdict.lateness.resize(job.processes.size());
  for (size_t i = 0; i < job.processes.size(); ++i) {
    const Process& process = job.processes[i];
    const Machine& machine = machines[process.machine];
    if (process.posted.empty() || process.lostEventsAt) continue;
    // A rank that only sends gets its data over NVLink, where no trace shows it waiting. So it has paused
    // only when its whole machine has.
    if (goesBothWays(process))
      verdict.lateness[i] = latenessIn(process.posted, waits[i], process.cutShortAt.value_or(kNever));
    else if (machine.complete && machine.sends && machine.receives)
      verdict.lateness[i] = latenessIn(machine.posted, waits[i], machine.cutShortAt);
  }

  verdict.typicalTime = typicalOf(verdict, &Lateness::time);
  const double typicalIdle = typicalOf(verdict, &Lateness::idle);
  const auto timeOf = [&](const Straggler& one) { return verdict.lateness[one.process]->time; };
  std::map<uint32_t, Straggler> ofMachine;
  for (uint32_t i = 0; i < job.processes.size(); ++i) {
    if (!verdict.lateness[i] || !isLate(*verdict.lateness[i], verdict.typicalTime, typicalIdle)) continue;
    const Straggler straggler{i, !goesBothWays(job.processes[i])};
    const auto [known, added] = ofMachine.try_emplace(job.processes[i].machine, straggler);
    if (!added) known->second = {timeOf(straggler) > timeOf(known->second) ? i : known->second.process, true};
  }
  for (const auto& [machine, straggler] : ofMachine) verdict.stragglers.push_back(straggler);
  std::ranges::sort(verdict.stragglers, std::greater(), timeOf);
  return verdict;
}

}  // namespace nccl_ucx::cli::report
