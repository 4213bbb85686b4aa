#pragma once

namespace nccl_ucx::test {

// Does on the CPU what NCCL's kernel would do with this argument block, and returns when it is done.
void runKernel(const char* arguments);

}  // namespace nccl_ucx::test
