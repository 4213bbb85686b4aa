// The few NCCL and CUDA driver functions that nccl-job calls. It looks them up at run time, so one binary
// serves every NCCL release, on a GPU or on the stand-in, and builds with neither installed.
#pragma once

#include <dlfcn.h>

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
    if (!function_) function_ = reinterpret_cast<decltype(function_)>(Find(name_));
    return function_(arguments...);
  }

  void operator()(Parameters... arguments) {
    const int code = result(arguments...);
    if (code != 0) throw std::runtime_error(std::string(name_) + " returned " + std::to_string(code));
  }

 private:
  const char* name_;
  int (*function_)(Parameters...) = nullptr;
};

namespace cuda {

using Stream = struct OpaqueStream*;
constexpr int kNotReady = 600;
constexpr unsigned kNonBlocking = 1;

template <class... Parameters>
using Call = Function<driverFunction, Parameters...>;
inline Call<unsigned> init{"cuInit"};
inline Call<void**, int> retainContext{"cuDevicePrimaryCtxRetain"};
inline Call<void*> setContext{"cuCtxSetCurrent"};
inline Call<> synchronize{"cuCtxSynchronize"};
inline Call<void**, size_t> allocate{"cuMemAlloc_v2"};
inline Call<void*> release{"cuMemFree_v2"};
inline Call<void*, const void*, size_t> copy{"cuMemcpy"};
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
inline Call<> groupStart{"ncclGroupStart"};
inline Call<> groupEnd{"ncclGroupEnd"};
inline Call<const void*, size_t, Type, int, Comm, cuda::Stream> send{"ncclSend"};
inline Call<void*, size_t, Type, int, Comm, cuda::Stream> receive{"ncclRecv"};
inline Call<const void*, void*, size_t, Type, int, Comm, cuda::Stream> allReduce{"ncclAllReduce"};

}  // namespace nccl
}  // namespace nccl_ucx::test
