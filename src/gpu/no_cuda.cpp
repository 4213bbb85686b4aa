// Takes the place of cuda.cpp in a build without cuda.h.

#include "base/status.h"
#include "gpu/cuda.h"

namespace nccl_ucx::gpu {
namespace {

[[noreturn]] void refuseGpuMemory() {
  throw Error(Status::InvalidArgument, "this plugin was built without CUDA");
}

}  // namespace

bool isBuiltIn() {
  return false;
}

bool isPresent() {
  return false;
}

bool exportsDmaBuf() {
  return false;
}

bool isManaged(const void* /*address*/) {
  return false;
}

DmaBuf exportDmaBuf(const void* /*address*/, size_t /*size*/) {
  refuseGpuMemory();
}

std::unique_ptr<Copier> makeCopier() {
  refuseGpuMemory();
}

}  // namespace nccl_ucx::gpu
