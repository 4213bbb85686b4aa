#pragma once

#include "cli/replay/plan.h"

namespace nccl_ucx::cli {

// The posting of a send, or the arrival of a message, at one rank.
struct Moment {
  double time;
  uint32_t connection;
  uint32_t message;
  bool isArrival;
};

// Cuts a replay into phases, none of which holds more than twice what the job had in use at once. A job that
// keeps its connections has one phase. `moments` are those of each rank, in order of time.
void planPhases(const std::vector<std::vector<Moment>>& moments, ReplayPlan& plan);

}  // namespace nccl_ucx::cli
