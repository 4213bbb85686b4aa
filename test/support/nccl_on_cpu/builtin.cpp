// One of libnccl's own transports as a net plugin: the baseline for benchmarks, with no GPU needed.
// NCCL_BUILTIN_NET is Socket (the default) or IB. They log through NCCL_DEBUG, not the logger given to init.
#include <strings.h>

#include <array>
#include <cstring>

#include "fatal.h"
#include "loaded_nccl.h"

extern "C" {
std::array<void*, 22> ncclNetPlugin_v11;
}

namespace nccl_ucx::test {
namespace {

int firstDevice(int* device) {
  *device = 0;
  return 0;
}

const char* chosenTable() {
  const char* net = std::getenv("NCCL_BUILTIN_NET");
  if (!net || strcasecmp(net, "Socket") == 0) return "ncclNetSocket";
  if (strcasecmp(net, "IB") == 0) return "ncclNetIb";
  fatal("NCCL_BUILTIN_NET is '%s'; it must be Socket or IB", net);
}

[[gnu::constructor]] void borrowTable() {
  if (ncclVersion() < 22800 || ncclVersion() >= 23000) {
    fatal("found NCCL %d; put 2.28 or 2.29, whose own table is v11, on LD_LIBRARY_PATH", ncclVersion());
  }
  std::memcpy(ncclNetPlugin_v11.data(), ncclSymbol(chosenTable()).address, sizeof ncclNetPlugin_v11);
  // The only CUDA call on their host-memory path.
  redirect(ncclSymbol("cudaGetDevice"), reinterpret_cast<const void*>(firstDevice));
}

}  // namespace
}  // namespace nccl_ucx::test
