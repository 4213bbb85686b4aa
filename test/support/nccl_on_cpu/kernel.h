#pragma once

namespace nccl_ucx::test {

// Does on the CPU what NCCL's kernel would do with this argument block, and returns when it is done.
// It knows send/receive and the ring all-reduce (sum), in the protocols Simple and LL.
void runKernel(const char* arguments);

}  // namespace nccl_ucx::test
