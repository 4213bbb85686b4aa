// As much of the CUDA driver as UCX's CUDA module, the plugin and the tests use. There is one GPU.

#include <cuda.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdio>
#include <cstring>
#include <string_view>

#include "device_memory.h"
#include "stand_in.h"

using namespace nccl_ucx::test;

namespace {

StandIn standIn;
std::atomic<int> primaryUsers = 0;
thread_local int contextDepth = 0;

// Contexts, streams and events have no state: every copy is done by the time it returns.
template <class Handle>
Handle anyHandle() {
  return reinterpret_cast<Handle>(&standIn);
}

// Every entry returns through here, and so is counted.
CUresult answer(bool good = true, CUresult otherwise = CUDA_ERROR_INVALID_VALUE) {
  ++standIn.calls;
  return good ? CUDA_SUCCESS : otherwise;
}

CUresult answerInContext() {
  return answer(contextDepth > 0, CUDA_ERROR_INVALID_CONTEXT);
}

template <class Value>
void store(void* where, Value value) {
  if (where) *static_cast<Value*>(where) = value;
}

CUresult copy(CUdeviceptr to, CUdeviceptr from, size_t size) {
  if (contextDepth > 0) std::memmove(bytesAt(to), bytesAt(from), size);
  return answerInContext();
}

bool describe(void* value, CUpointer_attribute attribute, const std::optional<Allocation>& allocation) {
  switch (attribute) {
    case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
      store<unsigned>(value, allocation ? CU_MEMORYTYPE_DEVICE : 0);
      return true;
    case CU_POINTER_ATTRIBUTE_IS_MANAGED:
      store<unsigned>(value, allocation && allocation->managed());
      return true;
    case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
      store<int>(value, allocation ? 0 : CU_DEVICE_INVALID);
      return true;
    case CU_POINTER_ATTRIBUTE_CONTEXT:
      store<CUcontext>(value, allocation ? anyHandle<CUcontext>() : nullptr);
      return true;
    default:
      return false;
  }
}

}  // namespace

StandIn* nccl_ucx::test::gpuStandIn() {
  return &standIn;
}

// meson.build gives this the names of the functions that only have to exist.
extern "C" CUresult unsupported() {
  return answer(false, CUDA_ERROR_NOT_SUPPORTED);
}

// And this those that have nothing to do.
extern "C" CUresult succeed() {
  return answer();
}

CUresult cuGetErrorString(CUresult error, const char** text) {
  *text = error == CUDA_ERROR_INVALID_CONTEXT ? "invalid context" : "refused by the stand-in";
  return answer();
}

CUresult cuGetProcAddress(const char* name, void** function, int /*version*/, cuuint64_t /*flags*/,
                          CUdriverProcAddressQueryResult* result) {
  *function = nullptr;
  if (std::string_view(name) == "cuCtxSetFlags") *function = reinterpret_cast<void*>(succeed);
  if (std::string_view(name) == "cuMemGetHandleForAddressRange") {
    *function = reinterpret_cast<void*>(cuMemGetHandleForAddressRange);
  }
  store(result, *function ? CU_GET_PROC_ADDRESS_SUCCESS : CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND);
  return answer();
}

CUresult cuDeviceGetCount(int* count) {
  *count = 1;
  return answer();
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  *device = ordinal;
  return answer(ordinal == 0, CUDA_ERROR_INVALID_DEVICE);
}

CUresult cuDeviceGetName(char* name, int size, CUdevice /*device*/) {
  std::snprintf(name, size, "stand-in");
  return answer();
}

CUresult cuDeviceTotalMem(size_t* bytes, CUdevice /*device*/) {
  *bytes = size_t{16} << 30;
  return answer();
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice /*device*/) {
  *value = 0;
  if (attribute == CU_DEVICE_ATTRIBUTE_PCI_BUS_ID) *value = 0x42;
  if (attribute == CU_DEVICE_ATTRIBUTE_DMA_BUF_SUPPORTED) *value = standIn.dmaBuf;
  return answer();
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice /*device*/) {
  ++primaryUsers;
  *context = anyHandle<CUcontext>();
  return answer();
}

CUresult cuDevicePrimaryCtxRelease(CUdevice /*device*/) {
  --primaryUsers;
  return answer();
}

CUresult cuDevicePrimaryCtxGetState(CUdevice /*device*/, unsigned* flags, int* active) {
  *flags = 0;
  *active = primaryUsers > 0;
  return answer();
}

CUresult cuCtxPushCurrent(CUcontext /*context*/) {
  ++contextDepth;
  return answer();
}

CUresult cuCtxPopCurrent(CUcontext* context) {
  const CUresult result = answerInContext();
  if (result == CUDA_SUCCESS) --contextDepth;
  store(context, anyHandle<CUcontext>());
  return result;
}

CUresult cuCtxGetCurrent(CUcontext* context) {
  *context = contextDepth > 0 ? anyHandle<CUcontext>() : nullptr;
  return answer();
}

CUresult cuCtxGetDevice(CUdevice* device) {
  *device = 0;
  return answerInContext();
}

CUresult cuCtxGetId(CUcontext context, unsigned long long* id) {
  *id = 1;
  return context ? answer() : answerInContext();
}

CUresult cuMemAlloc(CUdeviceptr* address, size_t size) {
  if (contextDepth > 0) *address = allocate(size, false);
  return answerInContext();
}

CUresult cuMemAllocManaged(CUdeviceptr* address, size_t size, unsigned /*flags*/) {
  if (contextDepth > 0) *address = allocate(size, true);
  return answerInContext();
}

CUresult cuMemFree(CUdeviceptr address) {
  return answer(release(address));
}

CUresult cuMemGetAddressRange(CUdeviceptr* base, size_t* size, CUdeviceptr address) {
  const std::optional<Allocation> allocation = allocationAt(address);
  if (!allocation) return answer(false, CUDA_ERROR_NOT_FOUND);
  store<CUdeviceptr>(base, allocation->address);
  store(size, allocation->size);
  return answer();
}

// For a host pointer this call fails, while the next one succeeds.
CUresult cuPointerGetAttribute(void* value, CUpointer_attribute attribute, CUdeviceptr address) {
  const std::optional<Allocation> allocation = allocationAt(address);
  return answer(allocation && describe(value, attribute, allocation));
}

CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute* attributes, void** values,
                                CUdeviceptr address) {
  for (unsigned i = 0; i < count; ++i) describe(values[i], attributes[i], allocationAt(address));
  return answer();
}

CUresult cuMemGetHandleForAddressRange(void* handle, CUdeviceptr address, size_t size,
                                       CUmemRangeHandleType /*type*/, unsigned long long flags) {
  const bool aligned = (address | size) % getpagesize() == 0;
  if (!standIn.dmaBuf || standIn.exportFails || !aligned || !allocationAt(address)) return answer(false);
  if (contextDepth == 0) return answerInContext();
  standIn.exportsOverPcie += static_cast<int>(flags & 1);
  const ExportedRange range{address, size};
  const int file = memfd_create("dma-buf", MFD_CLOEXEC);
  store(handle, file);
  return answer(write(file, &range, sizeof range) == sizeof range);
}

CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream /*stream*/) {
  return copy(to, from, size);
}

CUresult cuMemcpy(CUdeviceptr to, CUdeviceptr from, size_t size) {
  return copy(to, from, size);
}

CUresult cuMemcpyHtoD(CUdeviceptr to, const void* from, size_t size) {
  return copy(to, reinterpret_cast<CUdeviceptr>(from), size);
}

CUresult cuStreamCreate(CUstream* stream, unsigned /*flags*/) {
  *stream = anyHandle<CUstream>();
  return answerInContext();
}

CUresult cuEventCreate(CUevent* event, unsigned /*flags*/) {
  *event = anyHandle<CUevent>();
  return answerInContext();
}
