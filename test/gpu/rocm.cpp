// What differs under RCCL. These cases steer the stand-in for ROCm.

#include <dlfcn.h>

#include "gpu/cases.h"
#include "support/rccl_on_cpu/later_rccl.h"

namespace nccl_ucx::test {
namespace {

// Its symbols stay local, as under Python.
LaterRccl& loadLaterRccl() {
  void* library = dlopen((variable("PLUGIN_TEST_ROCM_RUNTIME") + "/liblater-rccl.so").c_str(), RTLD_NOW);
  if (!library) fail(dlerror());
  LaterRccl& rccl = *reinterpret_cast<decltype(&laterRccl)>(dlsym(library, "laterRccl"))();
  rccl.print = captureLine;
  return rccl;
}

RankBody keepsLevels(bool hasErrorLevel) {
  return [hasErrorLevel](Rank& rank) {
    LaterRccl& rccl = loadLaterRccl();
    rccl.hasErrorLevel = hasErrorLevel;
    rccl.lastError = {"an earlier error"};
    const std::unique_ptr<Plugin> plugin = loadPlugin(rank.table());
    void* context = nullptr;
    EXPECT_OK(plugin->init(&context, rccl.logger));
    EXPECT_EQ(logged(NCCL_LOG_INFO, {"GPU vendor: AMD"}).size(), 1U);
    EXPECT_EQ(std::string(rccl.lastError.data()), "an earlier error");

    ncclNetProperties_v12_t properties{};
    EXPECT_EQ(plugin->getProperties(99, &properties), ncclInvalidArgument);
    rank.expectWarning({"there is no device 99"});
    EXPECT(containsAll(rccl.lastError.data(), {"there is no device 99"}));
    EXPECT_OK(plugin->finalize(context));
  };
}

// HIP is in the process, but the library that calls does not link it.
void servesOneVendor(Rank& rank) {
  const LaterRccl& rccl = loadLaterRccl();
  Net net(rank);
  EXPECT_EQ(logged(NCCL_LOG_INFO, {"GPU vendor: NVIDIA"}).size(), 1U);
  void* context = nullptr;
  EXPECT_EQ(net.plugin().init(&context, rccl.logger), ncclInvalidUsage);
  rank.expectWarning({"cannot serve both NCCL and RCCL", "patchelf --set-soname"});

  // Later warnings are NCCL's again.
  ncclNetProperties_v12_t properties{};
  EXPECT_EQ(net.plugin().getProperties(99, &properties), ncclInvalidArgument);
  rank.expectWarning({"there is no device 99"});
  EXPECT(containsAll(rccl.lastError.data(), {"cannot serve both NCCL and RCCL"}));
}

// The logger is in the program, as with a static NCCL, and HIP's symbols are global.
RankBody programChooses(const char* vendor) {
  return [vendor](Rank& rank) {
    startGpu();
    const Net net(rank);
    EXPECT_EQ(logged(NCCL_LOG_INFO, {"GPU vendor: ", vendor}).size(), 1U);
  };
}

struct Machine {
  bool peerMemory = false;
  bool dmaBuf = false;
  bool fineGrained = true;
  bool exportFails = false;
};

RankBody on(Machine machine, const std::function<void(Rank&, Net&)>& body) {
  return [=](Rank& rank) {
    startGpu();
    standIn()->peerMemory = machine.peerMemory;
    standIn()->dmaBuf = machine.dmaBuf;
    standIn()->fineGrained = machine.fineGrained;
    standIn()->exportFails = machine.exportFails;
    Net net(rank);
    EXPECT_EQ(standIn()->pinned.load(), 0);
    EXPECT_EQ(takeHipError(), 0);
    body(rank, net);
  };
}

// A user's buffer, registered from an odd address. Any copy would be a call into ROCm.
RankBody movesInPlace(Machine machine, const char* way) {
  return on(machine, [way](Rank& rank, Net& net) {
    EXPECT_EQ(logged(NCCL_LOG_INFO, {"GPUDirect on", way}).size(), 1U);
    checkPairings(rank, net, Cuda::Forbidden, someSizes());
    Memory managed(Kind::Managed, 123456);
    End end(rank, net);
    checkRefusal(end, managed, "managed");
  });
}

RankBody staysOffOn(Machine machine, const char* why) {
  return on(machine, [why](Rank&, Net& net) {
    EXPECT_EQ(net.properties(0).ptrSupport, NCCL_PTR_HOST);
    EXPECT_EQ(logged(NCCL_LOG_INFO, {"GPUDirect off", why}).size(), 1U);
  });
}

void takesRcclsDescriptor(Rank& rank, Net& net) {
  const int trials = standIn()->dmaBufsPinned;
  const int file = checkRegMrDmaBuf(rank, net);
  EXPECT_EQ(standIn()->dmaBufsPinned.load(), trials + 1);
  EXPECT_EQ(standIn()->lastDmaBuf.load(), file);
}

void warnsOfRelaxedOrdering(Rank& rank, Net& /*net*/) {
  rank.expectWarning({"NCCL_IB_PCI_RELAXED_ORDERING=1", "AMD GPU"});
}

}  // namespace

Cases rcclHostCases() {
  return {
      {"log levels as in NCCL", {}, keepsLevels(false), 1},
      {"log levels as in ROCm 7.2", {}, keepsLevels(true), 1},
      {"a process has one vendor, whatever else it has loaded", {}, servesOneVendor, 1},
      {"a program with HIP and its GPU gets ROCm", {}, programChooses("AMD"), 1},
      {"one whose HIP finds no GPU gets CUDA", {{"HIP_VISIBLE_DEVICES", "-1"}}, programChooses("NVIDIA"), 1},
  };
}

Cases rocmCases() {
  constexpr Machine kPeerMemory{.peerMemory = true};
  return {
      {"peer memory needs no copy, and refuses managed memory", {}, movesInPlace(kPeerMemory, "peer memory")},
      {"DMA-BUF alone does the same", {}, movesInPlace({.dmaBuf = true}, "DMA-BUF")},
      {"RCCL's DMA-BUF reaches the NIC", {}, on({.peerMemory = true, .dmaBuf = true}, takesRcclsDescriptor)},
      {"off with neither, though UCX claims peer memory",
       {},
       staysOffOn({}, "trial of peer memory failed"),
       1},
      {"off if the trial of DMA-BUF fails",
       {},
       staysOffOn({.dmaBuf = true, .exportFails = true},
                  "a trial of DMA-BUF failed (the driver does not export"),
       1},
      {"off without fine-grained memory",
       {},
       staysOffOn({.peerMemory = true, .fineGrained = false}, "HSA_FORCE_FINE_GRAIN_PCIE"),
       1},
      {"relaxed ordering draws a warning",
       {{"NCCL_IB_PCI_RELAXED_ORDERING", "1"}},
       on(kPeerMemory, warnsOfRelaxedOrdering),
       1},
  };
}

}  // namespace nccl_ucx::test
