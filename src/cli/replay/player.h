#pragma once

#include <atomic>
#include <memory>

#include "cli/control/connections.h"
#include "cli/replay/plan.h"

namespace nccl_ucx::cli {

// Plays one rank's part, a phase at a time. Make it before the agents are forked: through their copies they
// count down the ends of connections that a phase must finish.
class Player {
 public:
  explicit Player(const ReplayPlan& plan);
  Player(const Player&) = delete;
  Player& operator=(const Player&) = delete;
  ~Player();

  // For the coordinator, before it asks for that phase.
  void prepare(const Phase& phase) { *unfinished_ = 2 * phase.finishes.size(); }
  // For an agent. `opened` has its ends of the phase's new connections, in their order. If there are several
  // phases, it takes them out, and closes each when it is finished.
  Timing play(Network& network, Connections& opened, const Replay& replay);

 private:
  class Pass;

  const ReplayPlan& plan_;
  std::atomic<size_t>* unfinished_;
  std::unique_ptr<Pass> pass_;
};

}  // namespace nccl_ucx::cli
