#include "gpu/gpu.h"

#include <cuda.h>
#include <dlfcn.h>

#include <cstring>
#include <vector>

#include "nccl/net.h"
#include "support/rccl_on_cpu/hip_api.h"

namespace nccl_ucx::test {
namespace {

void* driver = nullptr;
bool isHip = false;

void* load(const std::string& name) {
  void* library = dlopen(name.c_str(), RTLD_NOW | RTLD_GLOBAL);
  if (!library) fail(dlerror());
  return library;
}

// cuda.h renames some functions, so the name is expanded before it is quoted.
#define QUOTED(name) #name
#define CALL(function, ...)                                                                        \
  EXPECT_EQ(reinterpret_cast<decltype(&(function))>(dlsym(driver, QUOTED(function)))(__VA_ARGS__), \
            CUDA_SUCCESS)

template <class... Arguments>
int callRocm(const char* name, Arguments... arguments) {
  return reinterpret_cast<int (*)(Arguments...)>(dlsym(driver, name))(arguments...);
}

}  // namespace

void startGpu() {
  if (const std::string rocm = variable("PLUGIN_TEST_ROCM_RUNTIME"); !rocm.empty()) {
    driver = load(rocm + "/libamdhip64.so");
    isHip = true;
    EXPECT_EQ(callRocm("hipSetDevice", 0), 0);
    return;
  }
  std::string folder = variable("PLUGIN_TEST_CUDA_DRIVER");
  if (!folder.empty()) {
    folder += '/';
    load(folder + "libnvidia-ml.so.1");
  }
  driver = load(folder + "libcuda.so.1");
  CUdevice device = 0;
  CUcontext context = nullptr;
  CALL(cuInit, 0);
  CALL(cuDeviceGet, &device, 0);
  CALL(cuDevicePrimaryCtxRetain, &context, device);
  CALL(cuCtxPushCurrent, context);
}

StandIn* standIn() {
  if (!driver) return nullptr;
  const auto find = reinterpret_cast<decltype(&gpuStandIn)>(dlsym(driver, "gpuStandIn"));
  return find ? find() : nullptr;
}

int takeHipError() {
  return callRocm("hipGetLastError");
}

int pointerType(Kind kind) {
  return kind == Kind::Host ? NCCL_PTR_HOST : NCCL_PTR_CUDA;
}

Memory::Memory(Kind kind, size_t size) : kind_(kind), size_(size) {
  CUdeviceptr address = 0;
  if (isHip) {
    if (kind == Kind::Device) EXPECT_EQ(callRocm("hipMalloc", &address, size), 0);
    if (kind == Kind::Managed) EXPECT_EQ(callRocm("hipMallocManaged", &address, size, 1U), 0);
  } else {
    if (kind == Kind::Device) CALL(cuMemAlloc, &address, size);
    if (kind == Kind::Managed) CALL(cuMemAllocManaged, &address, size, CU_MEM_ATTACH_GLOBAL);
  }
  data_ = kind == Kind::Host ? new std::byte[size] : reinterpret_cast<std::byte*>(address);
}

Memory::~Memory() {
  if (kind_ == Kind::Host) {
    delete[] data_;
  } else if (isHip) {
    EXPECT_EQ(callRocm("hipFree", data_), 0);
  } else {
    CALL(cuMemFree, reinterpret_cast<CUdeviceptr>(data_));
  }
}

int Memory::exportDmaBuf() const {
  int file = -1;
  if (isHip) {
    uint64_t offset = 0;
    return callRocm("hsa_amd_portable_export_dmabuf", data_, size_, &file, &offset) == 0 ? file : -1;
  }
  // This came with CUDA 11.7, and an older cuda.h lacks it.
  using Export = CUresult (*)(int* file, void* address, size_t size, int kind, unsigned long long flags);
  constexpr int kDmaBuf = 1;
  const auto call = reinterpret_cast<Export>(dlsym(driver, "cuMemGetHandleForAddressRange"));
  return call && call(&file, data_, size_, kDmaBuf, 0) == CUDA_SUCCESS ? file : -1;
}

void Memory::copy(void* to, const void* from, size_t size) const {
  if (size == 0) return;
  if (kind_ == Kind::Host) {
    std::memcpy(to, from, size);
    return;
  }
  if (isHip) {
    EXPECT_EQ(callRocm("hipMemcpy", to, from, size, kHipCopyByAddress), 0);
    return;
  }
  CALL(cuMemcpy, reinterpret_cast<CUdeviceptr>(to), reinterpret_cast<CUdeviceptr>(from), size);
  // A small copy from pageable memory returns before it has landed.
  CALL(cuStreamSynchronize, nullptr);
}

void Memory::writePattern(size_t offset, size_t size, uint64_t seed) {
  std::vector<std::byte> bytes(size);
  fillPattern(bytes, seed);
  copy(at(offset), bytes.data(), size);
}

void Memory::writeCanary(size_t offset, size_t size) {
  std::vector<std::byte> bytes(size);
  fillCanary(bytes);
  copy(at(offset), bytes.data(), size);
}

std::vector<std::byte> Memory::read(size_t offset, size_t size) const {
  std::vector<std::byte> bytes(size);
  copy(bytes.data(), at(offset), size);
  return bytes;
}

void Memory::checkPattern(size_t offset, size_t size, uint64_t seed, Where where) const {
  std::vector<std::byte> bytes = read(offset, size);
  expectPattern(bytes, seed, where);
}

void Memory::checkCanary(size_t offset, size_t size, Where where) const {
  std::vector<std::byte> bytes = read(offset, size);
  expectCanary(bytes, where);
}

}  // namespace nccl_ucx::test
