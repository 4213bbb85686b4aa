#include "cli/top/job.h"

#include <set>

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

// What is known of a job that has no id.
struct Unnamed {
  bool fits(const std::vector<const Process*>& others) const {
    return std::ranges::none_of(others,
                                [&](const Process* other) { return ranks.contains(other->origin.rank); }) &&
           std::ranges::any_of(others, [&](const Process* other) {
             return hosts.contains(other->origin.host) ||
                    (size > 0 && other->origin.size == size && other->origin.rank >= 0);
           });
  }

  void add(const std::vector<const Process*>& others) {
    for (const Process* other : others) {
      if (other->origin.rank >= 0) ranks.insert(other->origin.rank);
      hosts.insert(other->origin.host);
      size = other->origin.size;
    }
  }

  size_t number;
  int size = 0;
  std::set<int> ranks{};
  std::set<std::string> hosts{};
};

}  // namespace

Job::Job(std::span<const Process> processes) {
  for (const Process& process : processes) add(process);
}

std::vector<Job> Job::group(std::span<const Process> processes) {
  Groups groups;
  std::map<std::string, uint64_t> firstOf;
  for (const Process& process : processes) {
    const telemetry::Origin& origin = process.origin;
    if (!origin.job.empty())
      groups.join(origin.process, firstOf.try_emplace(origin.job, origin.process).first->second);
    for (const Link& link : process.links) groups.join(origin.process, link.peerProcess);
  }
  std::map<uint64_t, std::vector<const Process*>> byLeader;
  for (const Process& process : processes)
    byLeader[groups.leaderOf(process.origin.process)].push_back(&process);
  std::vector<Job> jobs;
  std::vector<Unnamed> unnamed;
  for (const auto& [leader, members] : byLeader) {
    size_t number = jobs.size();
    if (members[0]->origin.job.empty()) {
      auto fitting = std::ranges::find_if(unnamed, [&](const Unnamed& job) { return job.fits(members); });
      if (fitting == unnamed.end()) fitting = unnamed.insert(fitting, {number});
      fitting->add(members);
      number = fitting->number;
    }
    if (number == jobs.size()) jobs.emplace_back();
    for (const Process* process : members) jobs[number].add(*process);
  }
  for (Job& job : jobs)
    std::ranges::stable_sort(job.processes_, {}, [](const Process* one) { return one->origin.rank; });
  return jobs;
}

void Job::add(const Process& process) {
  processes_.push_back(&process);
  byId_[process.origin.process] = &process;
}

const Process* Job::find(uint64_t process) const {
  const auto found = byId_.find(process);
  return found == byId_.end() ? nullptr : found->second;
}

Place Job::placeOf(const Process& process) {
  return {process.origin.host, process.origin.pid, process.origin.process, process.origin.rank, {},
          process.onNode};
}

Place Job::peerOf(const Link& link) const {
  const Process* peer = find(link.peerProcess);
  return {link.peerHost,    link.peerPid,
          link.peerProcess, peer ? peer->origin.rank : -1,
          link.peerPort,    peer ? peer->onNode : OnNode{}};
}

}  // namespace nccl_ucx::cli::top
