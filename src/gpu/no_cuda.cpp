// Takes the place of cuda.cpp in a build without cuda.h.

#include "base/status.h"
#include "gpu/vendors.h"

namespace nccl_ucx::gpu {
namespace {

class NoCuda final : public Runtime {
 public:
  Vendor vendor() const override { return Vendor::Nvidia; }
  bool isBuiltIn() const override { return false; }
  bool isPresent() const override { return false; }
  bool exportsDmaBuf() const override { return false; }
  bool isManaged(const void* /*address*/) const override { return false; }
  DmaBuf exportDmaBuf(const void* /*address*/, size_t /*size*/, bool /*overPcie*/) const override {
    refuse();
  }
  std::unique_ptr<Copier> makeCopier() const override { refuse(); }

 private:
  [[noreturn]] static void refuse() {
    throw Error(Status::InvalidArgument, "this plugin was built without CUDA");
  }
};

}  // namespace

const Runtime& cudaRuntime() {
  static const auto* const none = new NoCuda;
  return *none;
}

}  // namespace nccl_ucx::gpu
