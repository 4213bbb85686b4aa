#pragma once

#include <cstdint>

namespace nccl_ucx::test {

// Does what RCCL's kernel would with these three arguments, and returns when that is done.
void runKernel(void* communicator, uint64_t channels, char* works);

}  // namespace nccl_ucx::test
