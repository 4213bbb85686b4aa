#pragma once

#include <span>
#include <unordered_map>

#include "cli/top/finding.h"
#include "cli/top/process.h"

namespace nccl_ucx::cli::top {

// The processes of one job, as far as they were seen.
class Job {
 public:
  Job() = default;
  explicit Job(std::span<const Process> processes);
  // Processes belong together if they are connected, or share a job id. Without one, a host's do.
  static std::vector<Job> group(std::span<const Process> processes);

  const std::vector<const Process*>& processes() const { return processes_; }
  // Null if it runs on a host that was not looked at.
  const Process* find(uint64_t process) const;

  static Place placeOf(const Process& process, const std::string& port = {});
  Place peerOf(const Link& link) const;
  // How many others wait for it, directly or through ranks that wait themselves.
  size_t countWaitingFor(uint64_t process) const;

 private:
  void add(const Process& process);

  std::vector<const Process*> processes_;
  std::unordered_map<uint64_t, const Process*> byId_;
  std::unordered_multimap<uint64_t, uint64_t> waiters_;  // by whom they wait for
};

// "rank 3 (node7, process 4242)", or "rank 3 (pod3, process 17; PID 4242 on node7)"
std::string nameOf(const Place& place);
// "eth0 of node7"
std::string portOf(const Place& place);

}  // namespace nccl_ucx::cli::top
