// The part of HIP that the other programs here call. Each function returns 0 for success.
#pragma once

#include <cstddef>

namespace nccl_ucx::test {

class HipStream;
constexpr int kHipCopyByAddress = 4;  // hipMemcpyDefault

extern "C" {
int hipGetDevice(int* device);
int hipMalloc(void** address, size_t size);
int hipFree(void* address);
int hipMemcpy(void* to, const void* from, size_t size, int direction);
int hipStreamCreateWithFlags(HipStream** stream, unsigned flags);
int hipStreamSynchronize(HipStream* stream);
int hipStreamDestroy(HipStream* stream);
}

}  // namespace nccl_ucx::test
