// What the stand-ins for CUDA's runtime, its driver and NVML share.
// Handles are pointers and enumerations are ints, so no CUDA header is needed.
#pragma once

#include <cstdio>

#include "gpu.h"
#include "memory.h"

namespace nccl_ucx::test {

// The runtime and the driver number results and attributes alike.
constexpr int kOk = 0;
constexpr int kInvalidValue = 1;
constexpr int kOutOfMemory = 2;
constexpr int kInvalidDevice = 101;
constexpr int kNotFound = 500;
constexpr int kNotReady = 600;
constexpr int kNotSupported = 801;

// Compute capability 8.0 keeps NCCL from clusters and NVLS.
constexpr int kCapability = 8;

// From NCCL_ON_CPU_GPU_DIRECT.
enum class GpuDirect { Off, PeerMemory, DmaBuf };
GpuDirect gpuDirect();

template <class Out, class Value>
int answer(Out* out, Value value) {
  *out = value;
  return kOk;
}

inline Memory& memory() {
  return Memory::instance();
}

inline int enqueue(Stream* stream, std::function<void()> work) {
  Gpu::current().stream(stream).push(std::move(work));
  return kOk;
}

// Naming what is missing tells us what a new NCCL release needs.
inline int notProvided(const char* name) {
  std::fprintf(stderr, "nccl-on-cpu: %s is not provided\n", name);
  return kNotSupported;
}

template <class Function>
void* untyped(Function* function) {
  return reinterpret_cast<void*>(function);
}

int exportDmaBuf(int* file, char* start, size_t size);

// The runtime's functions that also serve as the driver's.
extern "C" {
int cudaDeviceGetAttribute(int* value, int which, int gpu);
int cudaDeviceSynchronize();
int cudaFree(void* start);
int cudaGetDevice(int* gpu);
const char* cudaGetErrorString(int error);
int cudaMalloc(void** start, size_t size);
int cudaMemcpy(void* to, const void* from, size_t size);
int cudaStreamCreateWithFlags(Stream** stream, unsigned flags);
int cudaStreamQuery(Stream* stream);

void* ncclOnCpuDriverFunction(const char* name);
}

}  // namespace nccl_ucx::test
