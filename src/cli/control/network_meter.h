#pragma once

#include "cli/control/protocol.h"

namespace nccl_ucx::cli {

// Asks the kernel, so it works with any plugin. `device` is the plugin's name for it.
Counted countNetwork(const std::string& device);

}  // namespace nccl_ucx::cli
