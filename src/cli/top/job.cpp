#include "cli/top/job.h"

#include <unordered_set>

#include "base/text.h"

namespace nccl_ucx::cli::top {
namespace {

// Disjoint sets of processes.
class Groups {
 public:
  uint64_t leaderOf(uint64_t member) {
    while (parent(member) != member) member = parent(member) = parent(parent(member));
    return member;
  }
  void join(uint64_t a, uint64_t b) { parent(leaderOf(a)) = leaderOf(b); }

 private:
  uint64_t& parent(uint64_t member) { return parents_.try_emplace(member, member).first->second; }

  std::unordered_map<uint64_t, uint64_t> parents_;
};

}  // namespace

Job::Job(std::span<const Process> processes) {
  for (const Process& process : processes) add(process);
}

std::vector<Job> Job::group(std::span<const Process> processes) {
  Groups groups;
  std::map<std::pair<std::string, std::string>, uint64_t> firstOf;
  for (const Process& process : processes) {
    const telemetry::Origin& origin = process.origin;
    const std::pair key(origin.job, origin.job.empty() ? origin.host : "");
    groups.join(origin.process, firstOf.try_emplace(key, origin.process).first->second);
    for (const Link& link : process.links) groups.join(origin.process, link.peerProcess);
  }
  std::map<uint64_t, Job> byLeader;
  for (const Process& process : processes) byLeader[groups.leaderOf(process.origin.process)].add(process);
  std::vector<Job> jobs;
  jobs.reserve(byLeader.size());
  for (auto& [leader, job] : byLeader) jobs.push_back(std::move(job));
  return jobs;
}

void Job::add(const Process& process) {
  processes_.push_back(&process);
  byId_[process.origin.process] = &process;
  for (const Link& link : process.links) {
    if (link.shareOf(&Totals::pendingTime) >= 0.25)
      waiters_.emplace(link.peerProcess, process.origin.process);
  }
}

const Process* Job::find(uint64_t process) const {
  const auto found = byId_.find(process);
  return found == byId_.end() ? nullptr : found->second;
}

Place Job::placeOf(const Process& process, const std::string& port) {
  return {process.origin.host, process.origin.pid, process.origin.process, process.origin.rank, port,
          process.onNode};
}

Place Job::peerOf(const Link& link) const {
  const Process* peer = find(link.peerProcess);
  return {link.peerHost,    link.peerPid,
          link.peerProcess, peer ? peer->origin.rank : -1,
          link.peerPort,    peer ? peer->onNode : OnNode{}};
}

size_t Job::countWaitingFor(uint64_t process) const {
  std::unordered_set<uint64_t> seen{process};
  for (std::vector<uint64_t> left{process}; !left.empty();) {
    const auto [first, last] = waiters_.equal_range(left.back());
    left.pop_back();
    for (auto waiter = first; waiter != last; ++waiter) {
      if (seen.insert(waiter->second).second) left.push_back(waiter->second);
    }
  }
  return seen.size() - 1;
}

std::string nameOf(const Place& place) {
  const bool contained = place.onNode.pid != 0;
  const std::string outside = formatted("PID %u on %s", place.onNode.pid, place.onNode.host.c_str());
  if (place.rank < 0)
    return formatted("process %u on %s", place.pid, place.host.c_str()) +
           (contained ? " (" + outside + ")" : "");
  return formatted("rank %d (%s, process %u", place.rank, place.host.c_str(), place.pid) +
         (contained ? "; " + outside : "") + ")";
}

std::string portOf(const Place& place) {
  return place.port + " of " + place.host;
}

}  // namespace nccl_ucx::cli::top
