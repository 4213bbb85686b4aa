// The CUDA runtime, CUDA driver and NVML functions that NCCL calls, answered for one pretend GPU.
// Handles are pointers and enumerations are ints, so no CUDA header is needed.
#include <dlfcn.h>
#include <unistd.h>

#include <array>
#include <cctype>
#include <cstring>
#include <string>

#include "fatal.h"
#include "gpu.h"
#include "kernel.h"
#include "loaded_nccl.h"

namespace nccl_ucx::test {
namespace {

// The runtime and the driver number results and attributes alike.
constexpr int kOk = 0;
constexpr int kInvalidValue = 1;
constexpr int kOutOfMemory = 2;
constexpr int kInvalidDevice = 101;
constexpr int kNotFound = 500;
constexpr int kNotReady = 600;
constexpr int kNotSupported = 801;
enum Attribute { kMultiprocessors = 16, kMajor = 75, kMinor = 76, kSharedMemory = 97, kGpuDirectRdma = 116 };

// Compute capability 8.0 and driver 12.4 keep NCCL from clusters, NVLS and cuMem allocation.
constexpr int kCapability = 8;
constexpr int kDriverVersion = 12040;

Gpu& gpu() {
  return Gpu::instance();
}

template <class Out, class Value>
int answer(Out* out, Value value) {
  *out = value;
  return kOk;
}

int attribute(int which) {
  switch (which) {
    case kMultiprocessors:
      return 108;
    case kMajor:
      return kCapability;
    case kSharedMemory:
      return 163 << 10;
    case kGpuDirectRdma:
      return std::getenv("NCCL_ON_CPU_GPU_DIRECT") != nullptr;
    default:
      return 0;
  }
}

int enqueue(Stream* stream, std::function<void()> work) {
  gpu().stream(stream).push(std::move(work));
  return kOk;
}

int waitFor(const Mark& mark) {
  await(mark);
  return kOk;
}

int query(const Mark& mark) {
  return reached(mark) ? kOk : kNotReady;
}

// Naming what is missing tells us what a new NCCL release needs.
int notProvided(const char* name) {
  std::fprintf(stderr, "nccl-on-cpu: %s is not provided\n", name);
  return kNotSupported;
}

}  // namespace

// clang-format off
extern "C" {

int cudaDriverGetVersion(int* version) { return answer(version, kDriverVersion); }
int cudaGetDeviceCount(int* count) { return answer(count, 1); }
int cudaGetDevice(int* device) { return answer(device, 0); }
int cudaSetDevice(int device) { return device == 0 ? kOk : kInvalidDevice; }
int cudaDeviceGetAttribute(int* value, int which, int) { return answer(value, attribute(which)); }
int cudaGetLastError() { return kOk; }
const char* cudaGetErrorString(int) { return "error in the CPU stand-in"; }
int cudaFuncGetAttributes(void*, const void*) { return kOk; }  // NCCL zeroes them first
int cudaFuncSetAttribute(const void*, int, int) { return kOk; }
int cudaGetFuncBySymbol(const void** function, const void* symbol) { return answer(function, symbol); }
int cudaMemPoolCreate(void** pool, const void*) { return answer(pool, &gpu()); }
int cudaMemPoolSetAttribute(void*, int, void*) { return kOk; }
int cudaMemPoolDestroy(void*) { return kOk; }
int cudaFree(void* start) { return !start || gpu().release(start) ? kOk : kInvalidValue; }
int cudaFreeHost(void* start) { return cudaFree(start); }
int cudaStreamCreateWithFlags(Stream** stream, unsigned) { return answer(stream, gpu().openStream()); }
int cudaStreamSynchronize(Stream* stream) { return waitFor(gpu().stream(stream).end()); }
int cudaStreamQuery(Stream* stream) { return query(gpu().stream(stream).end()); }
int cudaStreamGetCaptureInfo(Stream*, int* capturing) { return answer(capturing, 0); }  // the rest differs by release
int cudaThreadExchangeStreamCaptureMode(int*) { return kOk; }
int cudaEventCreateWithFlags(Mark** event, unsigned) { return answer(event, new Mark); }
int cudaEventQuery(Mark* event) { return query(gpu().recorded(event)); }
int cudaEventSynchronize(Mark* event) { return waitFor(gpu().recorded(event)); }

// This library's soname is NVML's, so NCCL's dlopen finds it already loaded.
int nvmlInit_v2() { return kOk; }
const char* nvmlErrorString(int error) { return cudaGetErrorString(error); }
int nvmlDeviceGetCount_v2(unsigned* count) { return answer(count, 1U); }
int nvmlDeviceGetHandleByIndex(unsigned, void** device) { return answer(device, &gpu()); }
int nvmlDeviceGetHandleByPciBusId(const char*, void** device) { return answer(device, &gpu()); }
int nvmlDeviceGetP2PStatus(void*, void*, int, int* status) { return answer(status, 0); }
int nvmlDeviceGetPciInfo_v3(void*, void*) { return 3; }  // NVML's "not supported"
int nvmlDeviceGetCurrPcieLinkGeneration(void*, unsigned* generation) { return answer(generation, 4U); }
int nvmlDeviceGetCurrPcieLinkWidth(void*, unsigned* lanes) { return answer(lanes, 16U); }
// clang-format on

int nvmlDeviceGetCudaComputeCapability(void*, int* major, int* minor) {
  *major = attribute(kMajor);
  return answer(minor, attribute(kMinor));
}

int cudaDeviceGetPCIBusId(char* id, int size, int) {
  std::snprintf(id, size, "0000:fe:00.0");
  return kOk;
}

int cudaGetDeviceProperties(void* out, int) {
  struct Properties {  // as long as CUDA 11's; only these two fields lie alike in CUDA 11 to 13
    char name[288] = "CPU stand-in";
    size_t memory = size_t{16} << 30;
    char rest[432] = {};
  };
  return answer(static_cast<Properties*>(out), Properties{});
}

int cudaMalloc(void** start, size_t size) {
  *start = gpu().allocate(size);
  return *start || size == 0 ? kOk : kOutOfMemory;
}

int cudaHostAlloc(void** start, size_t size, unsigned) {
  return cudaMalloc(start, size);
}

int cudaMemsetAsync(void* start, int value, size_t size, Stream* stream) {
  return enqueue(stream, [=] { std::memset(start, value, size); });
}

int cudaMemcpyAsync(char* to, const char* from, size_t size, int, Stream* stream) {
  if (gpu().blockAround(from).empty()) {  // read at once: NCCL passes variables on its stack
    enqueue(stream, [to, bytes = std::string(from, size)] { bytes.copy(to, bytes.size()); });
  } else {
    enqueue(stream, [=] { std::memmove(to, from, size); });
  }
  return gpu().blockAround(to).empty() ? cudaStreamSynchronize(stream) : kOk;
}

int cudaStreamDestroy(Stream* stream) {
  gpu().closeStream(stream);
  return kOk;
}

int cudaDeviceSynchronize() {
  gpu().synchronize();
  return kOk;
}

int cudaStreamWaitEvent(Stream* stream, Mark* event, unsigned) {
  const Mark mark = gpu().recorded(event);
  return reached(mark) ? kOk : enqueue(stream, [mark] { await(mark); });
}

int cudaLaunchHostFunc(Stream* stream, void (*function)(void*), void* argument) {
  return enqueue(stream, [=] { function(argument); });
}

int cudaEventRecord(Mark* event, Stream* stream) {
  gpu().record(event, stream);
  return kOk;
}

int cudaEventDestroy(Mark* event) {
  delete event;
  return kOk;
}

}  // extern "C"

// The driver's functions are handed out by name and not exported, so that UCX still finds a real driver's.
namespace {

int succeed() {
  return kOk;
}

int errorText(int error, const char** text) {
  return answer(text, cudaGetErrorString(error));
}

int currentContext(void** context) {
  return answer(context, &gpu());
}

int deviceUuid(std::array<char, 16>* uuid, int) {
  *uuid = {};
  std::snprintf(uuid->data(), uuid->size(), "gpu%d", getpid());
  return kOk;
}

int addressRange(char** start, size_t* size, const void* address) {
  const std::span<char> block = gpu().blockAround(address);
  if (start) *start = block.data();
  if (size) *size = block.size();
  return block.empty() ? kNotFound : kOk;
}

int pointerAttribute(int* value, int which, const void*) {
  constexpr int kDeviceOrdinal = 9;
  *value = 0;
  return which == kDeviceOrdinal ? kOk : kNotSupported;
}

int copy(void* to, const void* from, size_t size) {
  std::memcpy(to, from, size);
  return kOk;
}

struct LaunchConfig {
  unsigned shape[7];
  Stream* stream;
};

struct LaunchArguments {  // the list of tags and values with which NCCL passes one block
  uintptr_t blockTag;
  const char* block;
  uintptr_t sizeTag;
  const size_t* size;
};

int launch(const LaunchConfig* config, const void*, void**, const LaunchArguments* list) {
  if (!list || list->blockTag != 1 || list->sizeTag != 2) fatal("not a launch of NCCL's main kernel");
  const std::vector<char> block(list->block, list->block + *list->size);
  return enqueue(config->stream, [block] { runKernel(block.data()); });
}

int missingDriverFunction() {
  return notProvided("a driver function that NCCL just called (break here to see which)");
}

template <class Function>
void* untyped(Function* function) {
  return reinterpret_cast<void*>(function);
}

}  // namespace

extern "C" {

void* ncclOnCpuDriverFunction(const char* name) {
  static const auto* functions = new std::map<std::string_view, void*>{
      {"cuCtxGetCurrent", untyped(currentContext)},
      {"cuCtxSetCurrent", untyped(succeed)},
      {"cuCtxSynchronize", untyped(cudaDeviceSynchronize)},
      {"cuDeviceGet", untyped(cudaGetDevice)},
      {"cuDeviceGetAttribute", untyped(cudaDeviceGetAttribute)},
      {"cuDeviceGetUuid", untyped(deviceUuid)},
      {"cuDevicePrimaryCtxRetain", untyped(currentContext)},
      {"cuGetErrorName", untyped(errorText)},
      {"cuGetErrorString", untyped(errorText)},
      {"cuInit", untyped(succeed)},
      {"cuLaunchKernelEx", untyped(launch)},
      {"cuMemAlloc_v2", untyped(cudaMalloc)},
      {"cuMemFree_v2", untyped(cudaFree)},
      {"cuMemGetAddressRange", untyped(addressRange)},
      {"cuMemcpy", untyped(copy)},
      {"cuPointerGetAttribute", untyped(pointerAttribute)},
      {"cuStreamCreate", untyped(cudaStreamCreateWithFlags)},
      {"cuStreamQuery", untyped(cudaStreamQuery)},
  };
  const auto found = functions->find(name);
  return found == functions->end() ? untyped(missingDriverFunction) : found->second;
}

int cudaGetDriverEntryPointByVersion(const char* name, void** function, unsigned, uint64_t, int* status) {
  if (status) *status = kOk;
  return answer(function, ncclOnCpuDriverFunction(name));
}

int cudaGetDriverEntryPoint(const char* name, void** function, uint64_t, int* status) {
  const bool hasStatus = ncclSymbols().contains("cudaGetDeviceProperties_v2");  // both came with CUDA 12
  return cudaGetDriverEntryPointByVersion(name, function, 0, 0, hasStatus ? status : nullptr);
}

}  // extern "C"

// NCCL links the runtime statically, so preloading alone would replace nothing.
[[gnu::constructor]] static void redirectRuntime() {
  void* self = dlopen("libnvidia-ml.so.1", RTLD_NOW | RTLD_NOLOAD);
  for (const auto& [name, symbol] : ncclSymbols()) {
    if (!symbol.isFunction || !name.starts_with("cuda") || !std::isupper(name[4])) continue;
    const std::string withoutSuffix(name.substr(0, name.find('_')));  // such as _v2 or _ptsz
    if (const void* ours = dlsym(self, withoutSuffix.c_str())) {
      redirect(symbol, ours);
    } else {
      redirect(symbol, untyped(notProvided), name.data());
    }
  }
}

}  // namespace nccl_ucx::test
