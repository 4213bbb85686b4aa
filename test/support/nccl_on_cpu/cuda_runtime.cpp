// The functions of CUDA's runtime that NCCL and nccl-tests call.
#include <dlfcn.h>

#include <cctype>
#include <cstring>
#include <string>

#include "cuda_calls.h"
#include "fatal.h"
#include "loaded_nccl.h"

namespace nccl_ucx::test {
namespace {

// One-sided calls need 12.5. From 12.6 NCCL would take its host memory from cuMem too.
constexpr int kDriverVersion = 12050;
constexpr size_t kMemorySize = size_t{16} << 30;

// It does not claim cuMem, which leaves that choice to NCCL_CUMEM_ENABLE.
int attribute(int which) {
  enum { kMultiprocessors = 16, kMajor = 75, kShared = 97, kRdmaToCuMem = 110, kRdma = 116, kDmaBuf = 124 };
  switch (which) {
    case kMultiprocessors:
      return 108;
    case kMajor:
      return kCapability;
    case kShared:
      return 163 << 10;
    case kRdma:
    case kRdmaToCuMem:
      return gpuDirect() != GpuDirect::Off;
    case kDmaBuf:
      return gpuDirect() == GpuDirect::DmaBuf;
    default:
      return 0;
  }
}

int waitFor(const Mark& mark) {
  await(mark);
  return kOk;
}

int query(const Mark& mark) {
  return reached(mark) ? kOk : kNotReady;
}

Mark endOf(Stream* stream) {
  return Gpu::current().stream(stream).end();
}

}  // namespace

GpuDirect gpuDirect() {
  const char* value = std::getenv("NCCL_ON_CPU_GPU_DIRECT");
  const std::string_view chosen = value ? value : "";
  if (chosen.empty() || chosen == "0") return GpuDirect::Off;
  if (chosen == "1") return GpuDirect::PeerMemory;
  if (chosen == "dma-buf") return GpuDirect::DmaBuf;
  fatal("NCCL_ON_CPU_GPU_DIRECT is '%s'; it must be 0, 1 or dma-buf", value);
}

// clang-format off
extern "C" {

int cudaDriverGetVersion(int* version) { return answer(version, kDriverVersion); }
int cudaGetDeviceCount(int* count) { return answer(count, Gpu::kCount); }
int cudaGetDevice(int* gpu) { return answer(gpu, Gpu::current().number()); }
int cudaDeviceGetAttribute(int* value, int which, int) { return answer(value, attribute(which)); }
int cudaDeviceCanAccessPeer(int* can, int, int) { return answer(can, 1); }
int cudaDeviceEnablePeerAccess(int, unsigned) { return kOk; }
int cudaDeviceReset() { return kOk; }
int cudaGetLastError() { return kOk; }
const char* cudaGetErrorString(int) { return "error in the CPU stand-in"; }
int cudaFuncGetAttributes(void*, const void*) { return kOk; }  // NCCL zeroes them first
int cudaFuncSetAttribute(const void*, int, int) { return kOk; }
int cudaGetFuncBySymbol(const void** function, const void* symbol) { return answer(function, symbol); }
int cudaMemGetInfo(size_t* unused, size_t* total) { return answer(unused, *total = kMemorySize); }
int cudaMemPoolCreate(void** pool, const void*) { return answer(pool, &memory()); }
int cudaMemPoolSetAttribute(void*, int, void*) { return kOk; }
int cudaMemPoolDestroy(void*) { return kOk; }
int cudaMallocFromPoolAsync(void** start, size_t size, void*, Stream*) { return cudaMalloc(start, size); }
int cudaFreeAsync(void* start, Stream* stream) { return enqueue(stream, [=] { memory().free(start); }); }
int cudaHostAlloc(void** start, size_t size, unsigned) { return cudaMalloc(start, size); }
int cudaFreeHost(void* start) { return cudaFree(start); }
int cudaHostRegister(void*, size_t, unsigned) { return kOk; }
int cudaHostUnregister(void*) { return kOk; }
int cudaHostGetDevicePointer(void** onDevice, void* onHost, unsigned) { return answer(onDevice, onHost); }
int cudaIpcGetMemHandle(void*, void*) { return kNotSupported; }  // without cuMem, a host's GPUs then use SHM
int cudaStreamCreateWithFlags(Stream** stream, unsigned) { return answer(stream, Gpu::current().openStream()); }
int cudaStreamSynchronize(Stream* stream) { return waitFor(endOf(stream)); }
int cudaStreamQuery(Stream* stream) { return query(endOf(stream)); }
int cudaStreamGetCaptureInfo(Stream*, int* capturing) { return answer(capturing, 0); }  // the rest differs by release
int cudaThreadExchangeStreamCaptureMode(int*) { return kOk; }
int cudaEventCreateWithFlags(Event** event, unsigned) { return answer(event, new Event); }
int cudaEventQuery(Event* event) { return query(event->recorded()); }
int cudaEventSynchronize(Event* event) { return waitFor(event->recorded()); }
// clang-format on

int cudaSetDevice(int gpu) {
  if (gpu < 0 || gpu >= Gpu::kCount) return kInvalidDevice;
  Gpu::numbered(gpu).makeCurrent();
  return kOk;
}

int cudaDeviceGetPCIBusId(char* id, int size, int gpu) {
  std::snprintf(id, size, "0000:%02x:00.0", Gpu::numbered(gpu).bus());
  return kOk;
}

int cudaGetDeviceProperties(void* out, int) {
  struct Properties {  // as long as CUDA 11's; only these two fields lie alike in CUDA 11 to 13
    char name[288] = "CPU stand-in";
    size_t memory = kMemorySize;
    char rest[432] = {};
  };
  return answer(static_cast<Properties*>(out), Properties{});
}

// The name in programs that were built with CUDA 12.
int cudaGetDeviceProperties_v2(void* out, int gpu) {
  return cudaGetDeviceProperties(out, gpu);
}

int cudaMalloc(void** start, size_t size) {
  *start = memory().allocate(size);
  return *start || size == 0 ? kOk : kOutOfMemory;
}

// Waits for the streams first, as CUDA does; that keeps a FIFO mapped while a kernel spins on it.
int cudaFree(void* start) {
  if (!start) return kOk;
  Gpu::current().synchronize();
  return memory().free(start) ? kOk : kInvalidValue;
}

int cudaMemset(void* start, int value, size_t size) {
  std::memset(start, value, size);
  return kOk;
}

int cudaMemsetAsync(void* start, int value, size_t size, Stream* stream) {
  return enqueue(stream, [=] { std::memset(start, value, size); });
}

int cudaMemcpy(void* to, const void* from, size_t size) {
  std::memmove(to, from, size);
  return kOk;
}

int cudaMemcpyAsync(char* to, const char* from, size_t size, int, Stream* stream) {
  if (memory().blockAround(from)) {
    enqueue(stream, [=] { std::memmove(to, from, size); });
  } else {  // read at once: NCCL passes variables on its stack
    enqueue(stream, [to, bytes = std::string(from, size)] { bytes.copy(to, bytes.size()); });
  }
  return memory().blockAround(to) ? kOk : cudaStreamSynchronize(stream);
}

int cudaStreamDestroy(Stream* stream) {
  Gpu::closeStream(stream);
  return kOk;
}

int cudaDeviceSynchronize() {
  Gpu::current().synchronize();
  return kOk;
}

int cudaStreamWaitEvent(Stream* stream, Event* event, unsigned) {
  const Mark mark = event->recorded();
  return reached(mark) ? kOk : enqueue(stream, [mark] { await(mark); });
}

int cudaLaunchHostFunc(Stream* stream, void (*function)(void*), void* argument) {
  return enqueue(stream, [=] { function(argument); });
}

int cudaEventRecord(Event* event, Stream* stream) {
  event->record(endOf(stream));
  return kOk;
}

int cudaEventDestroy(Event* event) {
  delete event;
  return kOk;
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

// NCCL links the runtime statically, and a program may, so preloading alone would replace nothing.
[[gnu::constructor]] static void redirectRuntime() {
  void* self = dlopen("libnvidia-ml.so.1", RTLD_NOW | RTLD_NOLOAD);
  for (const Symbols* symbols : {&ncclSymbols(), &programSymbols()}) {
    for (const auto& [name, symbol] : *symbols) {
      if (!symbol.isFunction || !name.starts_with("cuda") || !std::isupper(name[4])) continue;
      const std::string withoutSuffix(name.substr(0, name.find('_')));  // such as _v2 or _ptsz
      if (const void* ours = dlsym(self, withoutSuffix.c_str())) {
        redirect(symbol, ours);
      } else {
        redirect(symbol, untyped(notProvided), name.data());
      }
    }
  }
}

}  // namespace nccl_ucx::test
