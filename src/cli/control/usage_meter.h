#pragma once

#include <ctime>

#include "cli/control/protocol.h"

namespace nccl_ucx::cli {

// Reads what this process takes of the machine.
class UsageMeter {
 public:
  // A baseline first returns the free heap to the system, or a plugin could fill it unseen.
  Usage measure(bool baseline);

 private:
  std::clock_t ownTicks_ = 0;  // counting descriptors is not the plugin's work
};

}  // namespace nccl_ucx::cli
