// For cases that run under with-connectx, where the plugin's device N is mlx5_N.
#pragma once

#include <sched.h>
#include <sys/mount.h>

#include "faults/troubleshooting.h"
#include "gpu/checks.h"
#include "support/soft_roce/guest.h"

namespace nccl_ucx::test {

using connectx::Link;
using connectx::setLink;

// Every link is up at first, whatever the case before has left.
inline JobResult runOnCard(int ranks, const Variables& environment, const RankBody& body) {
  REQUIRE(connectx::isPresent());
  for (uint32_t adapter = 0; adapter < connectx::kAdapters; ++adapter)
    setLink(static_cast<int>(adapter), Link::Up);
  return runRanks(ranks, {.environment = environment}, body);
}

// The communicators of one process, as if each were a rank of its own on that adapter.
class Communicators {
 public:
  Communicators(Rank& rank, int adapter) : rank_(rank), adapter_(adapter) {}

  Net& add() {
    Net& net = nets_.emplace_back(rank_);
    net.useDevice(adapter_);
    return net;
  }

 private:
  Rank& rank_;
  int adapter_;
  std::deque<Net> nets_;
};

// 22 for UCX 1.22. Call it after init.
inline int ucxMinorVersion() {
  constexpr std::string_view kBefore = "), UCX 1.";
  const std::string line = logged(NCCL_LOG_INFO, {kBefore}).at(0).text;
  return std::stoi(line.substr(line.find(kBefore) + kBefore.size()));
}

// Gives the rank an empty folder in that place.
inline void hide(const char* folder) {
  EXPECT(unshare(CLONE_NEWNS) == 0 && mount("hidden", folder, "tmpfs", 0, nullptr) == 0);
}

}  // namespace nccl_ucx::test
