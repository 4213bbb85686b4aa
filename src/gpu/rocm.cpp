// HIP, and HSA beneath it. These few calls take plain numbers and pointers, so no header of AMD's is needed.

#include "base/status.h"
#include "base/text.h"
#include "gpu/vendors.h"

namespace nccl_ucx::gpu {
namespace {

constexpr int kIsManaged = 8;         // HIP_POINTER_ATTRIBUTE_IS_MANAGED
constexpr unsigned kFineGrained = 1;  // hipDeviceMallocFinegrained
constexpr unsigned kUncached = 3;     // hipDeviceMallocUncached, from ROCm 5.7

// Each call returns 0 for success.
class Libraries {
 public:
  explicit Libraries(SharedObject caller)
      : caller_(std::move(caller)), hsa_(SharedObject::named("libhsa-runtime64.so.1")) {}

  template <class... Arguments>
  bool hipSucceeds(const char* name, Arguments... arguments) const {
    const auto call = caller_.find<int (*)(Arguments...)>(name);
    if (call && call(arguments...) == 0) return true;
    // HIP keeps the error, which the application would take for its own.
    if (const auto clear = caller_.find<int (*)()>("hipGetLastError")) clear();
    return false;
  }

  // Null if this release lacks it. HIP may have loaded HSA without linking it.
  template <class... Arguments>
  auto hsa(const char* name) const {
    using Call = int (*)(Arguments...);
    const auto linked = caller_.find<Call>(name);
    return linked ? linked : hsa_.find<Call>(name);
  }

  void checkHsa(int status, const char* what) const {
    if (status == 0) return;
    const char* text = "unknown error";
    if (const auto describe = hsa<int, const char**>("hsa_status_string")) describe(status, &text);
    throw Error(Status::System, formatted("%s (HSA: %s)", what, text));
  }

 private:
  SharedObject caller_;
  SharedObject hsa_;
};

// HIP's streams share a few hardware queues, so its copy could queue behind RCCL's kernel, which waits for
// that copy. HSA has queues of its own, needs no current GPU, and never reaches the memory with the CPU.
class HsaCopier final : public Copier {
 public:
  explicit HsaCopier(const Libraries& libraries)
      : libraries_(libraries), copy_(libraries.hsa<void*, const void*, size_t>("hsa_memory_copy")) {
    if (!copy_) throw Error(Status::System, "cannot copy GPU memory: ROCm's HSA runtime is not loaded");
  }

  void copy(Bytes from, std::byte* to) override {
    if (!from.empty()) libraries_.checkHsa(copy_(to, from.data(), from.size()), "cannot copy GPU memory");
  }

 private:
  const Libraries& libraries_;
  int (*copy_)(void* to, const void* from, size_t size);
};

class Rocm final : public Runtime {
 public:
  explicit Rocm(const SharedObject& caller)
      : libraries_(caller),
        export_(libraries_.hsa<const void*, size_t, int*, uint64_t*>("hsa_amd_portable_export_dmabuf")) {}

  Vendor vendor() const override { return Vendor::Amd; }

  bool isPresent() const override {
    int count = 0;
    return libraries_.hipSucceeds("hipGetDeviceCount", &count) && count > 0;
  }

  bool exportsDmaBuf() const override { return export_ && isPresent(); }

  bool isManaged(const void* address) const override {
    unsigned managed = 0;
    return libraries_.hipSucceeds("hipPointerGetAttribute", &managed, kIsManaged, address) && managed != 0;
  }

  DmaBuf exportDmaBuf(const void* address, size_t size, bool /*overPcie*/) const override {
    if (!export_) throw Error(Status::System, "this release of ROCm exports no DMA-BUF");
    int file = -1;
    uint64_t offset = 0;
    libraries_.checkHsa(export_(address, size, &file, &offset), "the driver does not export it as a DMA-BUF");
    return {FileDescriptor::from([&] { return file; }), offset};
  }

  std::unique_ptr<Copier> makeCopier() const override { return std::make_unique<HsaCopier>(libraries_); }

  // Without one of these two kinds RCCL keeps its buffers on the host.
  std::shared_ptr<void> allocateForTrial(size_t size) const override {
    for (const unsigned kind : {kFineGrained, kUncached}) {
      void* memory = nullptr;
      if (!libraries_.hipSucceeds("hipExtMallocWithFlags", &memory, size, kind) || !memory) continue;
      return {memory, [this](void* start) { libraries_.hipSucceeds("hipFree", start); }};
    }
    throw Error(Status::System, isPresent() ? "the GPU gives no fine-grained memory, which RCCL needs; on a "
                                              "GPU without XGMI, set HSA_FORCE_FINE_GRAIN_PCIE=1"
                                            : "HIP finds no GPU");
  }

 private:
  const Libraries libraries_;
  int (*export_)(const void* address, size_t size, int* file, uint64_t* offset);
};

}  // namespace

const Runtime& rocmRuntime(const SharedObject& caller) {
  static const auto* const rocm = new Rocm(caller);
  return *rocm;
}

}  // namespace nccl_ucx::gpu
