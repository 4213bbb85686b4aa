#include "gpu/runtime.h"

#include <atomic>

#include "base/status.h"
#include "gpu/vendors.h"

namespace nccl_ucx::gpu {
namespace {

std::atomic<const Runtime*> chosenRuntime;

// The program sees every global symbol, and an MPI built for both vendors loads HIP on any host.
bool usesRocm(const SharedObject& caller) {
  return caller.find<void*>("hipGetDevice") && (!caller.isProgram() || rocmRuntime(caller).isPresent());
}

}  // namespace

void chooseRuntime(const void* caller) {
  const SharedObject library = SharedObject::holding(caller);
  const Runtime* wanted = usesRocm(library) ? &rocmRuntime(library) : &cudaRuntime();
  const Runtime* earlier = nullptr;
  if (chosenRuntime.compare_exchange_strong(earlier, wanted) || earlier == wanted) return;
  throw Error(
      Status::InvalidUsage,
      "one copy of the plugin cannot serve both NCCL and RCCL in a process; make "
      "librccl-net-ucx.so a copy of the file, and run patchelf --set-soname librccl-net-ucx.so on it");
}

const Runtime& runtime() {
  const Runtime* chosen = chosenRuntime;
  return chosen ? *chosen : cudaRuntime();
}

}  // namespace nccl_ucx::gpu
