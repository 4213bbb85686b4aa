#include "gpu/runtime.h"

#include <atomic>

#include "base/status.h"
#include "gpu/vendors.h"

namespace nccl_ucx::gpu {
namespace {

std::atomic<const Runtime*> chosenRuntime;

}  // namespace

void chooseRuntime(const void* caller) {
  const SharedObject library = SharedObject::holding(caller);
  const Runtime* wanted = library.find<void*>("hipGetDevice") ? &rocmRuntime(library) : &cudaRuntime();
  const Runtime* earlier = nullptr;
  if (chosenRuntime.compare_exchange_strong(earlier, wanted) || earlier == wanted) return;
  throw Error(Status::InvalidUsage,
              "one copy of the plugin cannot serve both NCCL and RCCL in a process; make "
              "librccl-net-ucx.so a copy of the file, not a link");
}

const Runtime& runtime() {
  const Runtime* chosen = chosenRuntime;
  return chosen ? *chosen : cudaRuntime();
}

}  // namespace nccl_ucx::gpu
