#include "cli/report/recording.h"

#include <array>
#include <cstring>
#include <limits>
#include <map>
#include <numeric>
#include <set>
#include <stdexcept>
#include <unordered_map>
#include <utility>

#include "base/text.h"
#include "cli/host/console.h"
#include "cli/report/words.h"

namespace nccl_ucx::cli::report {
namespace {

// Hosts whose clocks differ by more than this would be taken for separate runs.
constexpr double kLargestSkew = 3600e6;

// The processes that exchanged data, directly or through others.
struct Group {
  Interval span{std::numeric_limits<double>::infinity(), 0};
  std::vector<uint32_t> members;  // those with transfers or samples
};

class RecordingReader {
 public:
  void add(Trace trace) {
    const uint32_t own = processNumber(trace.process, {});
    if (recording_.processes[own].isTraced()) {
      return console::warn(trace.file + " is left out: " + recording_.processes[own].file +
                           " is a trace of the same process");
    }
    Process process;
    process.file = trace.file;
    process.host = trace.host;
    process.pid = trace.pid;
    process.rank = trace.rank;
    process.size = trace.size;
    process.job = trace.job;
    process.faults = std::move(trace.faults);
    process.samples = std::move(trace.samples);
    for (const TraceSamples::Peer& peer : std::exchange(process.samples.peers, {}))
      process.sampledPeers.push_back(processNumber(peer.process, peer.name));
    std::array<double, 2> lastInDirection{};
    std::optional<double> firstGap;
    for (auto& [number, end] : trace.ends) {
      if (end.transfers.empty()) continue;
      std::ranges::sort(end.transfers, {},
                        [](const Transfer& one) { return std::pair(one.group, one.index); });
      const Transfer* previous = nullptr;
      for (const Transfer& transfer : end.transfers) {
        process.posted.push_back({transfer.start, transfer.end});
        lastInDirection[end.sends] = std::max(lastInDirection[end.sends], transfer.end);
        if (previous && transfer.group > previous->group + 1)
          firstGap = std::min(firstGap.value_or(previous->end), previous->end);
        previous = &transfer;
      }
      (end.sends ? process.sends : process.receives) = true;
      end.transfers.shrink_to_fit();
      recording_.ends.push_back({std::hash<std::string>()(end.connection),
                                 {own, deviceNumber(end.device)},
                                 processNumber(end.peer, end.peerName),
                                 end.sends,
                                 std::move(end.transfers)});
    }
    unite(process.posted);
    if (trace.lostEvents) process.lostEventsAt = firstGap.value_or(process.span().end);
    if (trace.cutShort) {
      process.cutShortAt =
          process.sends && process.receives ? std::ranges::min(lastInDirection) : process.span().end;
    }
    recording_.processes[own] = std::move(process);
  }

  Recording finish(const std::optional<std::string>& job) {
    keep(processesOf(job));
    std::vector<uint32_t> kept = lastRun();
    std::ranges::stable_sort(kept, [&](uint32_t one, uint32_t other) {
      const Process& a = recording_.processes[one];
      const Process& b = recording_.processes[other];
      if (a.rank != b.rank) return a.rank && (!b.rank || a.rank < b.rank);
      const int byHost = strverscmp(a.host.c_str(), b.host.c_str());
      return byHost != 0 ? byHost < 0 : a.pid < b.pid;
    });
    keep(kept);
    return std::move(recording_);
  }

 private:
  // Until its trace turns up, a process is known by the HOST:PID that its peers call it.
  uint32_t processNumber(const std::string& id, const std::string& name) {
    const auto [known, added] = processNumbers_.try_emplace(id, recording_.processes.size());
    if (added) {
      Process& process = recording_.processes.emplace_back();
      const size_t colon = name.rfind(':');
      process.host = name.substr(0, colon);
      if (colon != std::string::npos) process.pid = parseInteger(name.substr(colon + 1)).value_or(0);
    }
    return known->second;
  }

  uint32_t deviceNumber(const std::string& name) {
    const auto [known, added] = deviceNumbers_.try_emplace(name, recording_.devices.size());
    if (added) recording_.devices.push_back(name);
    return known->second;
  }

  // The same number for the processes of each Group.
  std::vector<uint32_t> groupNumbers() const {
    std::vector<uint32_t> leaders(recording_.processes.size());
    std::iota(leaders.begin(), leaders.end(), 0);
    const auto leaderOf = [&](uint32_t process) {
      while (leaders[process] != process) process = leaders[process] = leaders[leaders[process]];
      return process;
    };
    const auto join = [&](uint32_t own, uint32_t peer) {
      const uint32_t leader = leaderOf(own);
      leaders[leaderOf(peer)] = leader;
    };
    for (const RecordedEnd& end : recording_.ends) join(end.own.process, end.peer);
    for (uint32_t own = 0; own < leaders.size(); ++own) {
      for (const uint32_t peer : recording_.processes[own].sampledPeers) join(own, peer);
    }
    for (uint32_t process = 0; process < leaders.size(); ++process) leaders[process] = leaderOf(process);
    return leaders;
  }

  // Those of that job, or else of the one that ended last, with all that they are connected to.
  std::vector<uint32_t> processesOf(const std::optional<std::string>& wanted) const {
    const std::vector<Process>& processes = recording_.processes;
    std::string job = wanted.value_or("");
    for (double latest = 0; const Process& process : processes) {
      if (wanted || !process.presence() || process.presence()->end <= latest) continue;
      latest = process.presence()->end;
      job = process.job;
    }
    const std::vector<uint32_t> groupOf = groupNumbers();
    std::set<uint32_t> groups;
    for (uint32_t i = 0; i < processes.size(); ++i) {
      const bool mayBelong = !wanted && (job.empty() || processes[i].job.empty());
      if (processes[i].isTraced() && (processes[i].job == job || mayBelong)) groups.insert(groupOf[i]);
    }
    std::vector<uint32_t> kept;
    std::set<std::string> others;
    for (uint32_t i = 0; i < processes.size(); ++i) {
      if (groups.contains(groupOf[i])) {
        kept.push_back(i);
      } else if (!processes[i].job.empty()) {
        others.insert(shortened(processes[i].job));
      }
    }
    const std::string names = someOf({others.begin(), others.end()}, 16);
    if (kept.empty())
      throw std::runtime_error("no trace is of job " + job +
                               (others.empty() ? "; none names its job" : "; there are " + names));
    if (!wanted && !others.empty())
      console::warn("the traces are of several jobs; the report is of " + shortened(job) +
                    ", and --job chooses another of " + names);
    return kept;
  }

  // A pattern such as trace.*.json also takes what an earlier run left. One job may also fall into groups,
  // as on separate rails, but those run at the same time. Only on a common host is that certain to show.
  std::vector<uint32_t> lastRun() const {
    const std::vector<Process>& processes = recording_.processes;
    const std::vector<uint32_t> groupOf = groupNumbers();
    std::map<uint32_t, Group> groups;
    for (uint32_t i = 0; i < processes.size(); ++i) {
      if (!processes[i].presence()) continue;
      Group& group = groups[groupOf[i]];
      group.members.push_back(i);
      group.span = {std::min(group.span.begin, processes[i].presence()->begin),
                    std::max(group.span.end, processes[i].presence()->end)};
    }
    std::multimap<double, const Group*, std::greater<>> latestFirst;
    for (const auto& [number, group] : groups) latestFirst.emplace(group.span.end, &group);

    double begin = std::numeric_limits<double>::infinity();
    std::map<std::string, double> beginOnHost;
    std::set<uint32_t> earlierGroups;
    std::vector<std::string> earlierFiles;
    for (const auto& [end, group] : latestFirst) {
      std::optional<bool> endedBefore;
      for (const uint32_t member : group->members) {
        if (const auto host = beginOnHost.find(processes[member].host); host != beginOnHost.end())
          endedBefore = endedBefore.value_or(true) && processes[member].presence()->end < host->second;
      }
      const bool isEarlier = !beginOnHost.empty() && endedBefore.value_or(end + kLargestSkew < begin);
      if (isEarlier) {
        earlierGroups.insert(groupOf[group->members[0]]);
        for (const uint32_t member : group->members) earlierFiles.push_back(processes[member].file);
        continue;
      }
      begin = std::min(begin, group->span.begin);
      for (const uint32_t member : group->members) {
        double& first = beginOnHost.try_emplace(processes[member].host, end).first->second;
        first = std::min(first, processes[member].presence()->begin);
      }
    }
    if (!earlierFiles.empty()) {
      console::warn("the traces are of different runs; the report is of the last, with " +
                    processes[latestFirst.begin()->second->members[0]].file + ", and leaves out " +
                    someOf(earlierFiles));
    }
    std::vector<uint32_t> kept;
    for (uint32_t i = 0; i < processes.size(); ++i) {
      if (!earlierGroups.contains(groupOf[i])) kept.push_back(i);
    }
    return kept;
  }

  // Drops the other processes, and numbers these in the order given.
  void keep(const std::vector<uint32_t>& kept) {
    std::vector<std::optional<uint32_t>> numbers(recording_.processes.size());
    std::vector<Process> processes;
    for (const uint32_t old : kept) {
      numbers[old] = static_cast<uint32_t>(processes.size());
      processes.push_back(std::move(recording_.processes[old]));
    }
    for (Process& process : processes) {
      for (uint32_t& peer : process.sampledPeers) peer = *numbers[peer];
    }
    recording_.processes = std::move(processes);
    std::erase_if(recording_.ends, [&](const RecordedEnd& end) { return !numbers[end.own.process]; });
    for (RecordedEnd& end : recording_.ends) {
      end.own.process = *numbers[end.own.process];
      end.peer = *numbers[end.peer];
    }
  }

  Recording recording_;
  std::unordered_map<std::string, uint32_t> processNumbers_;
  std::unordered_map<std::string, uint32_t> deviceNumbers_;
};

void warnOfWhatIsMissing(const Recording& recording) {
  std::vector<std::string> missing;
  std::vector<std::string> cutShort;
  std::vector<std::string> withGaps;
  for (const Process& process : recording.processes) {
    if (!process.isTraced()) missing.push_back(nameOf(process));
    if (process.cutShortAt) cutShort.push_back(process.file);
    if (process.lostEventsAt) withGaps.push_back(process.file);
  }
  if (!missing.empty()) {
    console::warn("no trace was given for " + someOf(missing) +
                  "; a link's speed needs the traces of both ends, and a missing rank is not judged");
  }
  if (!cutShort.empty()) console::warn("cut short, and read up to the cut: " + someOf(cutShort));
  if (!withGaps.empty())
    console::warn("events were lost in " + someOf(withGaps) + "; such a rank is not judged for lateness");
  if (recording.ends.empty()) console::warn("the traces hold no transfers");
}

}  // namespace

Recording readRecording(const std::vector<std::string>& files, const std::optional<std::string>& job) {
  RecordingReader reader;
  size_t unreadable = 0;
  for (const std::string& file : files) {
    try {
      reader.add(readTrace(file));
    } catch (const std::runtime_error& error) {
      console::fail(error.what());
      ++unreadable;
    }
  }
  if (unreadable > 0) {
    throw std::runtime_error("no report was made, because " + counted(unreadable, "file") +
                             " could not be read; it can be made from the other traces alone");
  }
  Recording recording = reader.finish(job);
  warnOfWhatIsMissing(recording);
  return recording;
}

}  // namespace nccl_ucx::cli::report
