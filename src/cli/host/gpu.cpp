// Both vendors' functions return an int, and take a device pointer as any other, so no header is needed.

#include "cli/host/gpu.h"

#include <dlfcn.h>

#include <stdexcept>

#include "base/text.h"

namespace nccl_ucx::cli {
namespace {

template <class Result = int, class... Arguments>
Result callIn(void* library, const char* name, Arguments... arguments) {
  void* function = dlsym(library, name);
  if (!function) throw std::runtime_error(dlerror());
  return reinterpret_cast<Result (*)(Arguments...)>(function)(arguments...);
}

class CudaGpu final : public Gpu {
 public:
  explicit CudaGpu(int ordinal) : driver_(dlopen("libcuda.so.1", RTLD_NOW)) {
    if (!driver_) throw std::runtime_error(formatted("CUDA memory needs NVIDIA's driver: %s", dlerror()));
    int device = 0;
    void* context = nullptr;
    call("cuInit", 0U);
    call("cuDeviceGet", &device, ordinal);
    call("cuDevicePrimaryCtxRetain", &context, device);
    call("cuCtxSetCurrent", context);
  }

  std::shared_ptr<char> allocate(size_t size) const override {
    char* memory = nullptr;
    call("cuMemAlloc_v2", &memory, size);
    return {memory, [driver = driver_](char* start) { callIn(driver, "cuMemFree_v2", start); }};
  }

  void write(void* to, const void* from, size_t size) const override {
    call("cuMemcpyHtoD_v2", to, from, size);
    // A copy from pageable memory may return before it has reached the GPU.
    call("cuCtxSynchronize");
  }

  void read(void* to, const void* from, size_t size) const override {
    call("cuMemcpyDtoH_v2", to, from, size);
  }

 private:
  template <class... Arguments>
  void call(const char* name, Arguments... arguments) const {
    const int result = callIn(driver_, name, arguments...);
    if (result == 0) return;
    const char* cause = nullptr;
    callIn(driver_, "cuGetErrorString", result, &cause);
    throw std::runtime_error(
        formatted("%s failed with CUDA error %d (%s)", name, result, cause ? cause : "unknown"));
  }

  void* driver_;
};

class RocmGpu final : public Gpu {
 public:
  explicit RocmGpu(int ordinal) : hip_(loadHip()) { call("hipSetDevice", ordinal); }

  // Fine-grained like RCCL's own buffers, so that no cache hides what a NIC wrote. A GPU without such memory
  // has no GPUDirect, and for staging any kind will do.
  std::shared_ptr<char> allocate(size_t size) const override {
    constexpr unsigned kFineGrained = 1;
    char* memory = nullptr;
    if (callIn(hip_, "hipExtMallocWithFlags", &memory, size, kFineGrained) != 0 || !memory)
      call("hipMalloc", &memory, size);
    return {memory, [hip = hip_](char* start) { callIn(hip, "hipFree", start); }};
  }

  void write(void* to, const void* from, size_t size) const override {
    constexpr int kToDevice = 1;
    call("hipMemcpy", to, from, size, kToDevice);
    call("hipDeviceSynchronize");
  }

  void read(void* to, const void* from, size_t size) const override {
    constexpr int kToHost = 2;
    call("hipMemcpy", to, from, size, kToHost);
  }

 private:
  template <class... Arguments>
  void call(const char* name, Arguments... arguments) const {
    const int result = callIn(hip_, name, arguments...);
    if (result == 0) return;
    throw std::runtime_error(formatted("%s failed with HIP error %d (%s)", name, result,
                                       callIn<const char*>(hip_, "hipGetErrorString", result)));
  }

  void* hip_;
};

}  // namespace

std::unique_ptr<Gpu> Gpu::open(const Vendor& vendor, int ordinal) {
  if (&vendor == &kAmd) return std::make_unique<RocmGpu>(ordinal);
  return std::make_unique<CudaGpu>(ordinal);
}

}  // namespace nccl_ucx::cli
