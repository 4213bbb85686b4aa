#include <cuda.h>
#include <dlfcn.h>
#include <unistd.h>

#include "base/status.h"
#include "base/text.h"
#include "gpu/vendors.h"

namespace nccl_ucx::gpu {
namespace {

// These came with CUDA 11.7, and an older cuda.h lacks them.
constexpr auto kSupportsDmaBuf = static_cast<CUdevice_attribute>(124);
constexpr int kDmaBufHandle = 1;
constexpr unsigned long long kPcieMapping = 1;  // with 12.8
using ExportRange = CUresult (*)(void* handle, CUdeviceptr, size_t, int kind, unsigned long long flags);

// All null where the driver is absent. It is never unloaded.
struct Driver {
  decltype(&cuInit) init = nullptr;
  decltype(&cuGetErrorString) errorString = nullptr;
  decltype(&cuDeviceGet) device = nullptr;
  decltype(&cuDeviceGetAttribute) deviceAttribute = nullptr;
  decltype(&cuPointerGetAttributes) pointerAttributes = nullptr;
  decltype(&cuCtxGetCurrent) currentContext = nullptr;
  decltype(&cuCtxPushCurrent) pushContext = nullptr;
  decltype(&cuCtxPopCurrent) popContext = nullptr;
  decltype(&cuStreamCreate) createStream = nullptr;
  decltype(&cuStreamDestroy) destroyStream = nullptr;
  decltype(&cuStreamSynchronize) synchronize = nullptr;
  decltype(&cuMemcpyAsync) copy = nullptr;
  ExportRange exportRange = nullptr;

  Driver() {
    void* library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
    if (!library) return;
    const auto find = [&]<class Function>(Function& function, const char* name) {
      function = reinterpret_cast<Function>(dlsym(library, name));
    };
    find(init, "cuInit");
    find(errorString, "cuGetErrorString");
    find(device, "cuDeviceGet");
    find(deviceAttribute, "cuDeviceGetAttribute");
    find(pointerAttributes, "cuPointerGetAttributes");
    find(currentContext, "cuCtxGetCurrent");
    find(pushContext, "cuCtxPushCurrent_v2");
    find(popContext, "cuCtxPopCurrent_v2");
    find(createStream, "cuStreamCreate");
    find(destroyStream, "cuStreamDestroy_v2");
    find(synchronize, "cuStreamSynchronize");
    find(copy, "cuMemcpyAsync");
    find(exportRange, "cuMemGetHandleForAddressRange");
  }
};

const Driver& driver() {
  static const Driver loaded;
  return loaded;
}

void checkCuda(CUresult result, const char* what) {
  if (result == CUDA_SUCCESS) return;
  const char* text = "unknown error";
  driver().errorString(result, &text);
  throw Error(Status::System, formatted("%s (CUDA: %s)", what, text));
}

CUdeviceptr pointerTo(const void* address) {
  return reinterpret_cast<CUdeviceptr>(address);
}

// The progress thread has no context of its own, so each call brings the one in which the stream was made.
class StreamCopier final : public Copier {
 public:
  StreamCopier() {
    constexpr const char* kWhat = "cannot create a stream to copy GPU memory";
    checkCuda(driver().currentContext(&context_), kWhat);
    // A blocking stream would wait for NCCL's kernel, which waits for this copy.
    checkCuda(driver().createStream(&stream_, CU_STREAM_NON_BLOCKING), kWhat);
  }
  StreamCopier(const StreamCopier&) = delete;
  StreamCopier& operator=(const StreamCopier&) = delete;
  ~StreamCopier() override { driver().destroyStream(stream_); }

  void copy(Bytes from, std::byte* to) override {
    constexpr const char* kWhat = "cannot copy GPU memory";
    if (from.empty()) return;
    checkCuda(driver().pushContext(context_), kWhat);
    CUresult result = driver().copy(pointerTo(to), pointerTo(from.data()), from.size(), stream_);
    if (result == CUDA_SUCCESS) result = driver().synchronize(stream_);
    CUcontext popped = nullptr;
    driver().popContext(&popped);
    checkCuda(result, kWhat);
  }

 private:
  CUcontext context_ = nullptr;
  CUstream stream_ = nullptr;
};

class Cuda final : public Runtime {
 public:
  Vendor vendor() const override { return Vendor::Nvidia; }

  bool isPresent() const override {
    CUdevice first{};
    return driver().init && driver().init(0) == CUDA_SUCCESS && driver().device(&first, 0) == CUDA_SUCCESS;
  }

  bool exportsDmaBuf() const override {
    CUdevice first{};
    int supported = 0;
    return isPresent() && driver().exportRange && driver().device(&first, 0) == CUDA_SUCCESS &&
           driver().deviceAttribute(&supported, kSupportsDmaBuf, first) == CUDA_SUCCESS && supported != 0;
  }

  bool isManaged(const void* address) const override {
    unsigned managed = 0;
    CUpointer_attribute name = CU_POINTER_ATTRIBUTE_IS_MANAGED;
    void* value = &managed;
    return driver().pointerAttributes &&
           driver().pointerAttributes(1, &name, &value, pointerTo(address)) == CUDA_SUCCESS && managed != 0;
  }

  DmaBuf exportDmaBuf(const void* address, size_t size, bool overPcie) const override {
    const size_t page = getpagesize();
    const uint64_t offset = pointerTo(address) % page;
    const size_t length = (offset + size + page - 1) / page * page;
    int file = -1;
    checkCuda(driver().exportRange(&file, pointerTo(address) - offset, length, kDmaBufHandle,
                                   overPcie ? kPcieMapping : 0),
              "the driver does not export it as a DMA-BUF");
    return {FileDescriptor::from([&] { return file; }), offset};
  }

  std::unique_ptr<Copier> makeCopier() const override { return std::make_unique<StreamCopier>(); }
};

}  // namespace

const Runtime& cudaRuntime() {
  static const auto* const cuda = new Cuda;
  return *cuda;
}

}  // namespace nccl_ucx::gpu
