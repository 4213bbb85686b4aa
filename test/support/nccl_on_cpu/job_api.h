// The few NCCL and CUDA driver functions that nccl-job calls. It looks them up at run time, so one binary
// serves every NCCL release, on a GPU or on the stand-in, and builds with neither installed.
#pragma once

#include <dlfcn.h>

#include <array>
#include <atomic>
#include <climits>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <stdexcept>
#include <string>

namespace nccl_ucx::test {

inline void* symbolIn(const char* library, const char* name) {
  void* handle = dlopen(library, RTLD_NOW);
  void* symbol = handle ? dlsym(handle, name) : nullptr;
  if (symbol) return symbol;
  std::fprintf(stderr, "nccl-job: %s\n", dlerror());
  std::_Exit(1);
}

inline void* ncclFunction(const char* name) {
  return symbolIn("libnccl.so.2", name);
}

inline void* driverFunction(const char* name) {
  auto* standIn = reinterpret_cast<void* (*)(const char*)>(dlsym(RTLD_DEFAULT, "ncclOnCpuDriverFunction"));
  return standIn ? standIn(name) : symbolIn("libcuda.so.1", name);
}

// Looked up on first use, since old releases lack some. A call throws unless the result is 0.
template <void* (*Find)(const char*), class... Parameters>
class Function {
 public:
  constexpr explicit Function(const char* name) : name_(name) {}

  int result(Parameters... arguments) {
    if (!function_) function_ = Find(name_);
    return reinterpret_cast<int (*)(Parameters...)>(function_.load())(arguments...);
  }

  void operator()(Parameters... arguments) {
    const int code = result(arguments...);
    if (code != 0) throw std::runtime_error(std::string(name_) + " returned " + std::to_string(code));
  }

 private:
  const char* name_;
  std::atomic<void*> function_ = nullptr;
};

namespace cuda {

using Stream = struct OpaqueStream*;
constexpr int kNotReady = 600;
constexpr unsigned kNonBlocking = 1;

using Segment = struct OpaqueSegment*;
struct SegmentProperties {
  int pinned = 1;
  int handleTypes = 1;   // a file descriptor
  int locationKind = 1;  // a GPU
  int gpu = 0;
  void* unused = nullptr;
  char compression = 0;
  char reachedByRdma = 1;
  char rest[6] = {};
};
struct Access {
  int locationKind = 1;
  int gpu = 0;
  int readAndWrite = 3;
};

template <class... Parameters>
using Call = Function<driverFunction, Parameters...>;
inline Call<unsigned> init{"cuInit"};
inline Call<void**, int> retainContext{"cuDevicePrimaryCtxRetain"};
inline Call<void*> setContext{"cuCtxSetCurrent"};
inline Call<> synchronize{"cuCtxSynchronize"};
inline Call<void**, size_t> allocate{"cuMemAlloc_v2"};
inline Call<void*> release{"cuMemFree_v2"};
inline Call<void*, const void*, size_t> copy{"cuMemcpy"};
inline Call<size_t*, const SegmentProperties*, int> granularity{"cuMemGetAllocationGranularity"};
inline Call<char**, size_t, size_t, void*, uint64_t> reserve{"cuMemAddressReserve"};
inline Call<char*, size_t> unreserve{"cuMemAddressFree"};
inline Call<Segment*, size_t, const SegmentProperties*, uint64_t> createSegment{"cuMemCreate"};
inline Call<Segment> releaseSegment{"cuMemRelease"};
inline Call<char*, size_t, size_t, Segment, uint64_t> map{"cuMemMap"};
inline Call<char*, size_t> unmap{"cuMemUnmap"};
inline Call<char*, size_t, const Access*, size_t> setAccess{"cuMemSetAccess"};
inline Call<Stream*, unsigned> createStream{"cuStreamCreate"};
inline Call<Stream> queryStream{"cuStreamQuery"};

}  // namespace cuda

namespace nccl {

using Comm = struct OpaqueComm*;
struct UniqueId {
  char bytes[128];
};
enum Type { kUint8 = 1, kInt32 = 2, kFloat = 7, kDouble = 8 };
constexpr int kSum = 0;
constexpr int kRemoteError = 6;
constexpr int kShrinkAbort = 1;
constexpr int kSymmetric = 1;

using Window = struct OpaqueWindow*;
// As NCCL 2.30.7 has it; later releases add members at the end.
struct DeviceRequirements {
  size_t size = sizeof(DeviceRequirements);
  unsigned magic = 0xcafebeef;
  int version = 23007;
  char unused0[44] = {};
  int ginContexts = 1;
  int ginSignals = 1;
  int ginCounters = 0;
  int ginConnections = 1;  // to every rank
  int unused1[2] = {};
  int ginTrafficClass = INT_MIN;  // NCCL's "undefined"
  int unused2[2] = {};
};
using DeviceComm = std::array<uint64_t, 128>;
struct Signals {
  int count;
  int peer;
  int signal = 0;
  int context = 0;
};

template <class... Parameters>
using Call = Function<ncclFunction, Parameters...>;
inline Call<int*> getVersion{"ncclGetVersion"};
inline Call<UniqueId*> getUniqueId{"ncclGetUniqueId"};
inline Call<Comm*, int, UniqueId, int> initRank{"ncclCommInitRank"};
inline Call<Comm, int, int, Comm*, void*> split{"ncclCommSplit"};
inline Call<Comm, int*, int, Comm*, void*, int> shrink{"ncclCommShrink"};
inline Call<Comm> destroy{"ncclCommDestroy"};
inline Call<Comm> abort{"ncclCommAbort"};
inline Call<Comm, int*> userRank{"ncclCommUserRank"};
inline Call<Comm, int*> count{"ncclCommCount"};
inline Call<Comm, int*> asyncError{"ncclCommGetAsyncError"};
inline Call<Comm, void*, size_t, void**> registerBuffer{"ncclCommRegister"};
inline Call<Comm, void*> deregisterBuffer{"ncclCommDeregister"};
inline Call<Comm, int*> gpuOf{"ncclCommCuDevice"};
inline Call<void**, size_t> allocate{"ncclMemAlloc"};
inline Call<void*> release{"ncclMemFree"};
inline Call<Comm, void*, size_t, Window*, int> registerWindow{"ncclCommWindowRegister"};
inline Call<Comm, Window> deregisterWindow{"ncclCommWindowDeregister"};
inline Call<Comm, const DeviceRequirements*, DeviceComm*> createDeviceComm{"ncclDevCommCreate"};
inline Call<Comm, const DeviceComm*> destroyDeviceComm{"ncclDevCommDestroy"};
inline Call<> groupStart{"ncclGroupStart"};
inline Call<> groupEnd{"ncclGroupEnd"};
inline Call<const void*, size_t, Type, int, Comm, cuda::Stream> send{"ncclSend"};
inline Call<void*, size_t, Type, int, Comm, cuda::Stream> receive{"ncclRecv"};
inline Call<const void*, void*, size_t, Type, int, Comm, cuda::Stream> allReduce{"ncclAllReduce"};
inline Call<const void*, void*, size_t, Type, int, Comm, cuda::Stream> reduceScatter{"ncclReduceScatter"};
inline Call<const void*, void*, size_t, Type, int, int, Comm, cuda::Stream> reduce{"ncclReduce"};
inline Call<const void*, void*, size_t, Type, Comm, cuda::Stream> allGather{"ncclAllGather"};
inline Call<const void*, void*, size_t, Type, int, Comm, cuda::Stream> broadcast{"ncclBroadcast"};
inline Call<const void*, void*, size_t, Type, Comm, cuda::Stream> allToAll{"ncclAlltoAll"};
inline Call<const void*, size_t, Type, int, Window, size_t, int, int, unsigned, Comm, cuda::Stream> putSignal{
    "ncclPutSignal"};
inline Call<int, Signals*, Comm, cuda::Stream> waitSignal{"ncclWaitSignal"};

}  // namespace nccl
}  // namespace nccl_ucx::test
