// Runs a case's ranks as forked processes, so that the test program itself never loads the plugin.
#pragma once

#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "support/rank.h"

namespace nccl_ucx::test {

using Variables = std::vector<std::pair<std::string, std::string>>;
using RankBody = std::function<void(Rank&)>;

struct JobOptions {
  int table = tables().back();
  // For every rank. One rank sets its own with setVariables, before it loads the plugin.
  Variables environment = {};
  Seconds deadline = 60s;  // before scaling
};

struct JobResult {
  // Empty, unless a rank failed, crashed, overran the deadline, printed anything (as sanitizers do) or logged
  // a warning that it did not expect. Then it holds each rank's fate, output and last log lines.
  std::string failure;
  std::vector<std::string> warnings;
};

JobResult runJob(int ranks, const JobOptions& options, const RankBody& body);

// An empty value unsets the variable.
void setVariables(const Variables& variables);

}  // namespace nccl_ucx::test
