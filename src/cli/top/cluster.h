#pragma once

#include <set>

#include "cli/control/rendezvous.h"
#include "cli/top/findings.h"
#include "cli/top/monitor.h"

namespace nccl_ucx::cli::top {

// What one refresh shows.
struct View {
  size_t hosts = 1;                // that were looked at
  std::vector<Process> processes;  // by job, host and rank
  std::vector<Finding> findings;
  // Those on which `top` found no process, and could not look beyond its own PID namespace.
  std::set<std::string> confinedHosts;
  std::set<std::string> otherJobs;  // that were left out
};

// This host, and under a launcher the hosts of all the other ranks.
class Cluster {
 public:
  // Waits for the other ranks, and reports those that do not come as an error.
  Cluster(const std::optional<Rendezvous>& rendezvous, std::optional<std::string> job);

  // What has happened since the last call, or since the start. A host that fails to answer is an error, and
  // is left out from then on.
  View look();

 private:
  std::optional<std::string> job_;  // the only one to show
  Monitor monitor_;
  std::vector<Peer> peers_;
  std::chrono::seconds timeout_{};
};

// For the ranks other than 0: answers it until it goes. It asks once in each `interval`.
void serveRankZero(const Rendezvous& rendezvous, std::chrono::seconds interval);

}  // namespace nccl_ucx::cli::top
