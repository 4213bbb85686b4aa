// As much of libcuda.so.1 as NCCL_NET_UCX_GPU_MEMORY=staged needs. With it NCCL hands the plugin device
// buffers over TCP too, as PXN and registered buffers require. Every copy is done by the time it returns.
#include <cstring>

// clang-format off
extern "C" {

int cuInit() { return 0; }
int cuDeviceGet(int* device, int number) { return *device = number, 0; }
int cuCtxGetCurrent(void** context) { return *context = nullptr, 0; }
int cuCtxPushCurrent_v2() { return 0; }
int cuCtxPopCurrent_v2() { return 0; }
int cuStreamCreate(void** stream) { return *stream = nullptr, 0; }
int cuStreamDestroy_v2() { return 0; }
int cuStreamSynchronize() { return 0; }
int cuMemcpyAsync(void* to, const void* from, size_t size) { return std::memcpy(to, from, size), 0; }

}  // extern "C"
// clang-format on
