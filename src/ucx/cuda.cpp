#include "ucx/cuda.h"

#ifdef NCCL_UCX_HAVE_CUDA
#include <cuda.h>
#include <dlfcn.h>

#include <array>
#endif

namespace nccl_ucx::ucx::cuda {

#ifdef NCCL_UCX_HAVE_CUDA

namespace {

// Null where the driver is absent. It is never unloaded, and never initialised by us: whoever has GPU memory
// has done that.
struct Driver {
  decltype(&cuPointerGetAttributes) pointerAttributes = nullptr;
  decltype(&cuCtxGetCurrent) currentContext = nullptr;
  decltype(&cuCtxPushCurrent) pushContext = nullptr;
  decltype(&cuCtxPopCurrent) popContext = nullptr;

  Driver() {
    void* library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
    if (!library) return;
    const auto find = [&]<class Function>(Function& function, const char* name) {
      function = reinterpret_cast<Function>(dlsym(library, name));
    };
    find(pointerAttributes, "cuPointerGetAttributes");
    find(currentContext, "cuCtxGetCurrent");
    find(pushContext, "cuCtxPushCurrent_v2");
    find(popContext, "cuCtxPopCurrent_v2");
  }
};

const Driver& driver() {
  static const Driver loaded;
  return loaded;
}

}  // namespace

MemoryKind kindOf(const void* address) {
  if (!driver().pointerAttributes) return MemoryKind::Unknown;
  unsigned type = 0;
  unsigned managed = 0;
  std::array names{CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_IS_MANAGED};
  std::array<void*, names.size()> values{&type, &managed};
  const auto pointer = reinterpret_cast<CUdeviceptr>(address);
  if (driver().pointerAttributes(names.size(), names.data(), values.data(), pointer) != CUDA_SUCCESS) {
    return MemoryKind::Unknown;
  }
  if (managed) return MemoryKind::Managed;
  return type == CU_MEMORYTYPE_DEVICE ? MemoryKind::Device : MemoryKind::Host;
}

void* currentContext() {
  CUcontext context = nullptr;
  return driver().currentContext && driver().currentContext(&context) == CUDA_SUCCESS ? context : nullptr;
}

ScopedContext::ScopedContext(void* context)
    : pushed_(context && driver().pushContext &&
              driver().pushContext(static_cast<CUcontext>(context)) == CUDA_SUCCESS) {}

ScopedContext::~ScopedContext() {
  CUcontext popped = nullptr;
  if (pushed_) driver().popContext(&popped);
}

#else

MemoryKind kindOf(const void* /*address*/) {
  return MemoryKind::Unknown;
}

void* currentContext() {
  return nullptr;
}

ScopedContext::ScopedContext(void* /*context*/) {}

ScopedContext::~ScopedContext() {
  static_cast<void>(pushed_);
}

#endif

}  // namespace nccl_ucx::ucx::cuda
