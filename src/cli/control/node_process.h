#pragma once

#include "cli/control/agent_process.h"
#include "cli/control/rendezvous.h"

namespace nccl_ucx::cli {

struct NodeSetup {
  std::vector<Candidate> candidates;
  std::chrono::seconds timeout{};
  std::string device{};
  // A coordinator on another machine can vanish without closing the connection.
  bool remote = false;
  // Agents inherit it by fork.
  ReplayHandler replay{};
};

Hello describeNode(const NodeSetup& setup);

// The life of a node: forks agents and relays their messages until the coordinator says goodbye. Throws if
// the coordinator is lost. No agent outlives the call. The process must have no other thread.
Goodbye serveNode(Channel& coordinator, const NodeSetup& setup);

}  // namespace nccl_ucx::cli
