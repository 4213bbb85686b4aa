// What the plugin makes of a ConnectX, and of the UCX that drives it.
#include <dlfcn.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <fstream>

#include "mlx5/card.h"

namespace nccl_ucx::test {
namespace {

// To make UCX fail as it does on firmware that the card lacks, or as a later release may.
int interfacesToRefuse = 0;
int domainsToOpen = INT32_MAX;
bool keepsCallbacksElsewhere = false;

template <class Function>
Function* ofUct(const char* name) {
  return reinterpret_cast<Function*>(dlsym(dlopen("libuct.so.0", RTLD_NOW | RTLD_NOLOAD), name));
}

void exchangeSome(Rank& rank, Net& net) {
  const Plan plan = randomPlan(testSeed(), 10, 100 * kKiB);
  Duplex(net, rank.peer(), plan.slots).exchange(plan);
}

void expectDisagreementOnDdp(Rank& rank, Net& net) {
  net.listenFor(rank.peer());
  EXPECT_EQ(net.connectFailure(rank.hear<Handle>(rank.peer())), ncclInvalidUsage);
  rank.expectWarning({"DDP", "NCCL_UCX_RC_DDP_ENABLE"});
  rank.allowWarnings();
  rank.barrier();
}

bool hasLoaded(const char* library) {
  return readFile("/proc/self/maps").find(library) != std::string::npos;
}

}  // namespace

constexpr int8_t kInvalidParameter = -5;

// The program exports these, so the plugin calls them before UCX's own.
extern "C" int ucs_callbackq_add(void* queue, void* function, void* argument, unsigned flags) {
  void* const kept = keepsCallbacksElsewhere ? nullptr : argument;
  return ofUct<decltype(ucs_callbackq_add)>("ucs_callbackq_add")(queue, function, kept, flags);
}

extern "C" int8_t uct_iface_open(void* domain, void* worker, void* parameters, void* config,
                                 void* interface) {
  if (interfacesToRefuse-- > 0) return kInvalidParameter;
  return ofUct<decltype(uct_iface_open)>("uct_iface_open")(domain, worker, parameters, config, interface);
}

extern "C" int8_t uct_md_open(void* component, const char* name, void* config, void* domain) {
  if (domainsToOpen-- <= 0) return kInvalidParameter;
  return ofUct<decltype(uct_md_open)>("uct_md_open")(component, name, config, domain);
}

TEST_CASE("the plugin takes rc_mlx5, and passes over an adapter that UCX does not list") {
  runOnCard(1, {}, [](Rank& rank) {
    EXPECT(unshare(CLONE_NEWNS) == 0);
    runShell(
        "cd /dev/infiniband; mkdir -p ../kept; mount -t tmpfs kept ../kept; cp -P uverbs[013] ../kept;"
        "touch ../kept/card; mount --bind card ../kept/card; mount --rbind ../kept /dev/infiniband");
    const Net net(rank);
    EXPECT_EQ(net.deviceCount(), 3);
    EXPECT_EQ(logged(NCCL_LOG_INFO, {"kept", "over rc_mlx5"}).size(), 3U);
    EXPECT_EQ(logged(NCCL_LOG_INFO, {"mlx5_2:1 dropped"}).size(), 1U);
  });
}

TEST_CASE("a UCX whose progress queue has another layout is refused") {
  checkDocumented(runOnCard(1, {}, [](Rank& rank) {
    keepsCallbacksElsewhere = true;
    void* context = nullptr;
    EXPECT_EQ(loadPlugin(rank.table())->init(&context, captureLine), ncclSystemError);
    rank.expectWarning({"UCX 1.", "progress queue"});
  }));
}

TEST_CASE("a ConnectX-8 talks to an older card") {
  runOnCard(2, {}, [](Rank& rank) {
    if (rank.index() == 0) setVariables({{"CONNECTX_MODEL", "8"}});
    Net net(rank);
    exchangeSome(rank, net);
  });
}

TEST_CASE("ends that differ on out-of-order placement say so, and those that agree work") {
  const bool isFirmware = GENERATE(true, false);
  const bool agree = GENERATE(true, false);
  CAPTURE(isFirmware, agree);
  const JobResult result = runOnCard(2, {{"CONNECTX_MODEL", "8"}}, [&](Rank& rank) {
    const bool hasDdp = agree || rank.index() == 0;
    if (hasDdp && !isFirmware) setVariables({{"NCCL_UCX_RC_DDP_ENABLE", "try"}});
    Net net(rank);
    if (ucxMinorVersion() < 18) return exchangeSome(rank, net);  // it has no DDP
    if (hasDdp && isFirmware) interfacesToRefuse = 1;
    agree ? exchangeSome(rank, net) : expectDisagreementOnDdp(rank, net);
  });
  if (!result.warnings.empty()) checkDocumented(result);
}

TEST_CASE("firmware that demands relaxed ordering is named as a cause") {
  checkDocumented(
      runOnCard(1, {{"NCCL_IB_HCA", "mlx5_0"}, {"NCCL_IB_PCI_RELAXED_ORDERING", "0"}}, [](Rank& rank) {
        domainsToOpen = 1;  // the probe's, which has UCX's own setting
        void* context = nullptr;
        EXPECT_EQ(loadPlugin(rank.table())->init(&context, captureLine), ncclSystemError);
        rank.expectWarning({"mlx5_0:1", "firmware", "NCCL_IB_PCI_RELAXED_ORDERING=1"});
      }));
}

TEST_CASE("peer memory is found wherever NCCL finds it, unless the user has ruled it out") {
  const std::string wish = GENERATE("", "no");
  runOnCard(2, {{"UCX_IB_GPU_DIRECT_RDMA", wish}}, [&](Rank& rank) {
    hide("/sys/kernel/mm");
    hide("/sys/module");
    EXPECT(mkdir("/sys/module/nvidia_peermem", 0700) == 0);
    std::ofstream("/sys/module/nvidia_peermem/version") << "580\n";
    startGpu();
    Net net(rank);
    EXPECT_EQ(logged(NCCL_LOG_INFO, {"GPUDirect on", "peer memory"}).size(), wish.empty() ? 1U : 0U);
    if (wish.empty()) checkPairings(rank, net, Cuda::Forbidden, {70001});
  });
}

TEST_CASE("with Data Direct, GPU memory is mapped for PCIe, even beside peer memory") {
  runOnCard(2, {{"CONNECTX_MODEL", "8"}}, [](Rank& rank) {
    startGpu();
    standIn()->dmaBuf = true;
    Net net(rank);
    const bool usesDataDirect = ucxMinorVersion() >= 20;
    EXPECT_EQ(std::string_view(net.properties(0).pciPath).ends_with("0000:80:00.0"), usesDataDirect);
    checkPairings(rank, net, Cuda::Forbidden, {70001});
    EXPECT_EQ(standIn()->exportsOverPcie.load(), usesDataDirect ? 1 : 0);
    EXPECT_EQ(standIn()->dmaBufsPinned.load(), usesDataDirect ? 1 : 0);
  });
}

TEST_CASE("the NIC reaches a DMA-BUF at its offset, by the descriptor alone") {
  runOnCard(2, {}, [](Rank& rank) {
    constexpr size_t kOffset = 3 * 4096;
    constexpr size_t kSize = 40000;
    Net net(rank);
    if (ucxMinorVersion() < 14) return EXPECT(!(net.properties(0).ptrSupport & NCCL_PTR_DMABUF));
    const int file = memfd_create("dma-buf", MFD_CLOEXEC);
    EXPECT(ftruncate(file, kOffset + kSize) == 0);
    const Bytes bytes(static_cast<std::byte*>(mmap(nullptr, kSize, PROT_WRITE, MAP_SHARED, file, kOffset)),
                      kSize);
    Buffer addresses(kSize);
    addresses.seal();
    End end(rank, net);
    void* data = addresses.data();
    void* key = nullptr;
    EXPECT_OK(end.plugin().regMrDmaBuf(end.comm(), data, kSize, NCCL_PTR_CUDA, kOffset, file, &key));
    end.keep(key);
    close(file);
    void* request = nullptr;
    if (end.sends()) {
      fillPattern(bytes, 7);
      waitUntil("isend",
                [&] { return end.plugin().isend(end.comm(), data, kSize, 0, key, &request), request; });
      end.finish(request);
    } else {
      size_t room = kSize;
      int tag = 0;
      int size = 0;
      EXPECT_OK(end.plugin().irecv(end.comm(), 1, &data, &room, &tag, &key, &request));
      end.finish(request, &size);
      EXPECT_OK(end.plugin().iflush(end.comm(), 1, &data, &size, &key, &request));
      end.finish(request);
      expectPattern(bytes, 7);
    }
    addresses.expectUntouched();
  });
}

TEST_CASE("UCX's CUDA module is not loaded for the plugin, and a later user of UCX still gets it") {
  const std::string ibDisabled = GENERATE("0", "1");
  runOnCard(2, {{"NCCL_IB_DISABLE", ibDisabled}, {"UCX_MODULES", GENERATE("", "^cma")}}, [](Rank& rank) {
    startGpu();
    const int calls = standIn()->calls;
    Net net(rank);
    exchangeSome(rank, net);
    EXPECT_EQ(standIn()->calls.load(), calls);
    EXPECT(!hasLoaded("_cuda.so"));

    void* components = nullptr;
    unsigned count = 0;
    EXPECT(ofUct<int8_t(void**, unsigned*)>("uct_query_components")(&components, &count) == 0);
    ofUct<void(void*)>("uct_release_component_list")(components);
    // Debian's UCX has no such module, and the stand-in driver serves only that of the pinned one.
    if (ucxMinorVersion() == 22) EXPECT(hasLoaded("libuct_cuda.so"));
  });
}

}  // namespace nccl_ucx::test
