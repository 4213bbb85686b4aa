#pragma once

#include <optional>
#include <vector>

#include "cli/report/job.h"
#include "cli/report/link_speeds.h"

namespace nccl_ucx::cli::report {

struct SlowLink {
  uint32_t link = 0;
  Sample sample;  // its slow messages
  bool throughout = true;
  double typicalSpeed = 0;  // of the ports of the links that it was compared with

  // Links that share their port get a share of its speed.
  double expectedSpeed() const { return typicalSpeed / sample.sharing(); }
  double slowdown() const { return expectedSpeed() / sample.speed(); }
};

// One slow link, or several with a port in common.
struct Bottleneck {
  std::optional<LinkEnd> port;
  std::vector<SlowLink> links;  // slowest first
};

struct LinkVerdict {
  std::vector<Bottleneck> bottlenecks;  // worst first
  size_t compared = 0;                  // links that had others like them
};

LinkVerdict findBottlenecks(const Job& job, const std::vector<LinkSpeed>& speeds);

}  // namespace nccl_ucx::cli::report
