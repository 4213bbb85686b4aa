// The NIC reads and writes GPU memory. These cases run on hardware as well as in the guest.

#include "gpu/cases.h"

namespace nccl_ucx::test {
namespace {

// Left over from MPI or another plugin. Some would make UCX copy with the CPU, or keep a stale key, if they
// had their way; the others are UCP's.
Variables hostileSettings() {
  return {{"UCX_RC_VERBS_TX_INLINE_RESP", "64"},
          {"NCCL_UCX_IB_TX_INLINE_RESP", "64"},
          {"UCX_IB_REG_METHODS", "rcache"},
          {"UCX_RCACHE_ENABLE", "y"},
          {"UCX_MEMTYPE_CACHE", "n"},
          {"UCX_ZCOPY_THRESH", "inf"},
          {"NCCL_UCX_RNDV_SCHEME", "am"},
          {"NCCL_UCX_TLS", "rc,cuda_copy,cuda_ipc"}};
}

// A key that outlived its memory would send the second round's data to the first round's pages.
void reusesAddresses(Rank& rank, Net& net) {
  const End keepsTheWorker(rank, net);
  for (int round = 0; round < 3; ++round) {
    Memory memory(Kind::Device, 2 * kMiB);
    End end(rank, net);
    transfer(end, {&memory, end.enrol(memory), 1, 50000}, Cuda::Forbidden);
  }
}

}  // namespace

Cases hasGpuDirectCases() {
  const auto offersCuda = [](Rank& rank, Net& net) {
    rank.allowWarnings();
    EXPECT(net.properties(0).ptrSupport & NCCL_PTR_CUDA);
  };
  return {{"the first device takes GPU memory", {{"NCCL_NET_UCX_GPU_MEMORY", "auto"}}, onGpu(offersCuda), 1}};
}

Cases gpuDirectCases() {
  Cases cases = commonCases({}, Cuda::Forbidden);
  cases.push_back({"hostile UCX settings, and addresses that are used again", hostileSettings(),
                   onGpu([](Rank& rank, Net& net) {
                     checkPairings(rank, net, Cuda::Forbidden, someSizes());
                     reusesAddresses(rank, net);
                   })});
  cases.push_back({"regMrDmaBuf", {}, onGpu(checkRegMrDmaBuf)});
  return cases;
}

}  // namespace nccl_ucx::test
