#pragma once

#include <span>
#include <unordered_map>

#include "cli/top/process.h"

namespace nccl_ucx::cli::top {

using diagnose::Place;

// The processes of one job, as far as they were seen.
class Job {
 public:
  Job() = default;
  explicit Job(std::span<const Process> processes);
  // Processes belong together if they are connected, or share a job id. Those without one do if no two have
  // the same rank, and they share a host or come from launches of one size.
  static std::vector<Job> group(std::span<const Process> processes);

  const std::vector<const Process*>& processes() const { return processes_; }
  // Null if it runs on a host that was not looked at.
  const Process* find(uint64_t process) const;

  static Place placeOf(const Process& process);
  Place peerOf(const Link& link) const;

 private:
  void add(const Process& process);

  std::vector<const Process*> processes_;
  std::unordered_map<uint64_t, const Process*> byId_;
};

}  // namespace nccl_ucx::cli::top
