// The NIC reads and writes GPU memory. These cases run on hardware as well as in the guest.

#include "gpu/cases.h"

namespace nccl_ucx::test {
namespace {

// Each would make UCX copy with the CPU, or call CUDA, if it had its way.
const std::vector<Variables>& hostileSettings() {
  static const std::vector<Variables> settings{
      {{"UCX_RNDV_THRESH", "inf"},
       {"UCX_ZCOPY_THRESH", "inf"},
       {"UCX_PROTO_ENABLE", "n"},
       {"UCX_RNDV_SCHEME", "am"},
       {"UCX_RC_VERBS_TX_INLINE_RESP", "64"},
       {"UCX_MEMTYPE_CACHE", "n"},
       {"UCX_TLS", "^cuda"}},
      {{"NCCL_UCX_RNDV_SCHEME", "put_ppln"},
       {"NCCL_UCX_PROTOS", "all"},
       {"NCCL_UCX_BCOPY_THRESH", "1M"},
       {"NCCL_UCX_RNDV_FRAG_SIZE", "host:4K,cuda:4K"},
       {"NCCL_UCX_RC_VERBS_TX_INLINE_RESP", "64"},
       {"NCCL_UCX_RC_MAX_GET_ZCOPY", "4K"},
       {"NCCL_UCX_TLS", "rc,cuda_copy,cuda_ipc"},
       {"UCX_RCACHE_ENABLE", "y"},
       {"UCX_REG_NONBLOCK_MEM_TYPES", "host,cuda"}},
  };
  return settings;
}

// NCCL calls it only if NCCL_PTR_DMABUF is offered, which it is not. UCX exports a DMA-BUF of its own.
void takesRegMrDmaBuf(Rank& rank, Net& net) {
  Memory memory(Kind::Device, 2 * kMiB);
  End end(rank, net);
  void* registration = nullptr;
  EXPECT_OK(
      end.plugin().regMrDmaBuf(end.comm(), memory.at(0), memory.size(), NCCL_PTR_CUDA, 0, -1, &registration));
  transfer(end, {&memory, end.keep(registration), 1, 50000}, Cuda::Forbidden);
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
  for (const Variables& settings : hostileSettings()) {
    cases.push_back(
        {"every pairing under " + settings.front().first + " and the like", settings,
         onGpu([](Rank& rank, Net& net) { checkPairings(rank, net, Cuda::Forbidden, someSizes()); })});
  }
  cases.push_back({"regMrDmaBuf, and addresses that are used again", {}, onGpu([](Rank& rank, Net& net) {
                     takesRegMrDmaBuf(rank, net);
                     reusesAddresses(rank, net);
                   })});
  return onBothPaths(cases);
}

}  // namespace nccl_ucx::test
