#pragma once

#include <string>

#include "base/settings.h"

namespace nccl_ucx::ucx {

// How many helper threads this process may start unasked: its share of the cores that its affinity and its
// cgroup allow, less one for the program and one for NCCL's own thread.
unsigned countSpareCores(const Environment& environment, const std::string& root = "/");

}  // namespace nccl_ucx::ucx
