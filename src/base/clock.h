#pragma once

#include <chrono>

namespace nccl_ucx {

using Clock = std::chrono::steady_clock;

}  // namespace nccl_ucx
