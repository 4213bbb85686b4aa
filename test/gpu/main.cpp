#include <cstdio>
#include <map>

#include "gpu/cases.h"

using namespace nccl_ucx::test;

namespace {

constexpr const char* kUsage = R"(Usage: gpu-tests GROUP [PART_OF_A_NAME]
Tests NCCL_PLUGIN_UNDER_TEST with the driver in the folder PLUGIN_TEST_CUDA_DRIVER, or else the machine's own.
If PLUGIN_TEST_ROCM_RUNTIME names a folder, it uses the HIP there instead.
  staged         needs only the driver
  host-only      so does this
  no-driver      loads no driver itself
  has-gpudirect  passes if the first device has GPUDirect
  gpudirect      needs that
  simulated      needs the stand-in driver and the Soft-RoCE guest
  dma-buf        needs those, and UCX 1.14 or later
  failover       needs the stand-in driver, and the guest with its second link
  no-cuda-build  needs an RDMA port, and a plugin built without cuda.h
  rccl-host      needs the stand-in for ROCm
  rocm           needs that, the guest with a /dev/kfd, and for DMA-BUF UCX 1.14 or later
)";

}  // namespace

int main(int argc, char** argv) try {
  const std::map<std::string, Cases (*)()> groups{
      {"staged", stagedCases},       {"host-only", hostOnlyCases},
      {"no-driver", noDriverCases},  {"has-gpudirect", hasGpuDirectCases},
      {"gpudirect", gpuDirectCases}, {"simulated", simulatedCases},
      {"dma-buf", dmaBufCases},      {"no-cuda-build", noCudaBuildCases},
      {"failover", failoverCases},   {"rccl-host", rcclHostCases},
      {"rocm", rocmCases},
  };
  if (argc < 2 || argc > 3 || !groups.contains(argv[1])) {
    std::fputs(kUsage, stderr);
    return 2;
  }
  int ran = 0;
  int failed = 0;
  for (const Case& each : groups.at(argv[1])()) {
    if (argc == 3 && each.name.find(argv[2]) == std::string::npos) continue;
    const Stopwatch watch;
    const std::string failure = runJob(each.ranks, {.environment = each.environment}, each.body).failure;
    std::printf("%-6s %5.1f s  %s\n%s", failure.empty() ? "ok" : "FAILED", watch.elapsed().count(),
                each.name.c_str(), failure.c_str());
    ++ran;
    failed += failure.empty() ? 0 : 1;
  }
  std::printf("%s: %d passed, %d failed\n", argv[1], ran - failed, failed);
  return ran > 0 && failed == 0 ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "gpu-tests: %s\n", error.what());
  return 2;
}
