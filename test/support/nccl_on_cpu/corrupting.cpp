// The control for the tests with NCCL: the plugin under test, but with one byte changed in each large send.
#include <dlfcn.h>

#include "fatal.h"
#include "nccl/net.h"

extern "C" {
ncclNet_v11_t ncclNetPlugin_v11;
}

namespace nccl_ucx::test {
namespace {

const ncclNet_v11_t* honest;

ncclResult_t corruptAndSend(void* comm, void* data, size_t size, int tag, void* memory, void* profile,
                            void** request) {
  // Set, not flipped, since NCCL may offer the same send again.
  if (size >= 16384) static_cast<char*>(data)[size / 2 | 3] = 0x55;
  return honest->isend(comm, data, size, tag, memory, profile, request);
}

[[gnu::constructor]] void wrapPlugin() {
  const char* path = std::getenv("NCCL_PLUGIN_UNDER_TEST");
  if (!path) fatal("set NCCL_PLUGIN_UNDER_TEST to the plugin to corrupt");
  void* library = dlopen(path, RTLD_NOW);
  honest = library ? static_cast<const ncclNet_v11_t*>(dlsym(library, "ncclNetPlugin_v11")) : nullptr;
  if (!honest) fatal("%s", dlerror());
  ncclNetPlugin_v11 = *honest;
  ncclNetPlugin_v11.isend = corruptAndSend;
}

}  // namespace
}  // namespace nccl_ucx::test
