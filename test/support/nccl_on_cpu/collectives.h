#pragma once

#include "pipe.h"

namespace nccl_ucx::test {

// Runs one channel's share of a collective. `function` is NCCL's number for its kernel function.
void runCollective(Channel channel, char* work, int function);

}  // namespace nccl_ucx::test
