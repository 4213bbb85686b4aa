// GPUDirect cases that steer the stand-in driver or watch the guest's NICs.

#include <sched.h>
#include <sys/mount.h>

#include <deque>

#include "gpu/cases.h"
#include "support/process.h"
#include "support/soft_roce/guest.h"

namespace nccl_ucx::test {
namespace {

// A host with NVIDIA's open driver, or, without DMA-BUF, one whose NICs cannot reach the GPU at all.
RankBody withoutPeerMemory(bool dmaBuf, const std::function<void(Rank&, Net&)>& body) {
  return [=](Rank& rank) {
    EXPECT(unshare(CLONE_NEWNS) == 0 && umount("/sys/kernel/mm") == 0);
    startGpu();
    standIn()->peerMemory = false;
    standIn()->dmaBuf = dmaBuf;
    Net net(rank);
    body(rank, net);
  };
}

void usesDmaBuf(Rank& rank, Net& net) {
  EXPECT_EQ(logged(NCCL_LOG_INFO, {"GPUDirect on", "DMA-BUF"}).size(), 1U);
  checkPairings(rank, net, Cuda::Forbidden, someSizes());
  EXPECT_EQ(standIn()->dmaBufsPinned.load(), 1);
  EXPECT_EQ(standIn()->pinned.load(), 0);
}

// With the peer memory module there too, as NCCL prefers a DMA-BUF where it has both.
void takesNcclsDescriptor(Rank& rank) {
  startGpu();
  standIn()->dmaBuf = true;
  Net net(rank);
  EXPECT_EQ(net.properties(0).ptrSupport, NCCL_PTR_HOST | NCCL_PTR_CUDA | NCCL_PTR_DMABUF);
  const int file = checkRegMrDmaBuf(rank, net);
  EXPECT_EQ(standIn()->dmaBufsPinned.load(), 1);
  EXPECT_EQ(standIn()->lastDmaBuf.load(), file);
}

void usesPeerMemoryAlone(Rank& rank, Net& net) {
  checkPairings(rank, net, Cuda::Forbidden, {1, 70001});
  const std::string libraries = readFile("/proc/self/maps");
  EXPECT(libraries.find("libuct_ib.so") != std::string::npos);
  EXPECT(libraries.find("_cuda.so") == std::string::npos);
}

RankBody staysOff(bool dmaBuf, const char* why) {
  return withoutPeerMemory(dmaBuf, [why](Rank&, Net& net) {
    EXPECT_EQ(net.properties(0).ptrSupport, NCCL_PTR_HOST);
    EXPECT_EQ(logged(NCCL_LOG_INFO, {"GPUDirect off", why}).size(), 1U);
  });
}

void noticesFailedExport(Rank& rank, Net& net) {
  standIn()->exportFails = true;
  Memory memory(Kind::Device, 76543);
  End end(rank, net);
  checkRefusal(end, memory, "GPU");
}

void noticesFailedPinning(Rank& rank, Net& net) {
  standIn()->peerMemory = false;
  Memory memory(Kind::Device, 76543);
  End end(rank, net);
  checkRefusal(end, memory, "GPU");
}

void pinsOnce(Rank& rank, Net& net) {
  Memory memory(Kind::Device, 2 * kMiB);
  std::deque<End> ends;
  std::vector<void*> registrations;
  registrations.reserve(6);
  for (int i = 0; i < 6; ++i) registrations.push_back(ends.emplace_back(rank, net).enrol(memory));
  Net another(rank);
  End ofAnotherCommunicator(rank, another);
  transfer(ofAnotherCommunicator, {&memory, ofAnotherCommunicator.enrol(memory), 1, 9000}, Cuda::Forbidden);
  ofAnotherCommunicator.close();
  for (size_t i = 0; i < ends.size(); ++i) {
    EXPECT_EQ(standIn()->pinned.load(), 1);
    transfer(ends[i], {&memory, registrations[i], 1, 9000}, Cuda::Forbidden);
    ends[i].close();
  }
  EXPECT_EQ(standIn()->pinned.load(), 0);
}

// The buffer faults and CUDA is not called, so the NIC's packets to itself are the only way to read it.
void flushesThroughNic(Rank& rank, Net& net) {
  constexpr int kFlushes = 20;
  Memory memory(Kind::Device, 2 * kMiB);
  End end(rank, net);
  const Piece piece{&memory, end.enrol(memory), 1, 100};
  transfer(end, piece, Cuda::Forbidden);
  if (!end.sends()) {
    const int calls = standIn()->calls;
    const int64_t packets = packetsSentBy(net.device());
    for (int i = 0; i < kFlushes; ++i) {
      void* flush = end.startFlush({piece}, {100});
      EXPECT(flush != nullptr);
      end.finish(flush);
    }
    EXPECT_LE(2 * kFlushes, packetsSentBy(net.device()) - packets);  // a request and a response
    EXPECT_EQ(standIn()->calls.load(), calls);
  }
  rank.barrier();
}

// The fault is this host's, so no peer is blamed, and the next flush finds a way that works.
void reportsFailedFlush(Rank& rank, Net& net) {
  Memory unreadable(Kind::Device, 2 * kMiB);
  Memory sound(Kind::Device, 2 * kMiB);
  End end(rank, net);
  const Piece piece{&sound, end.enrol(sound), 1, 9000};
  if (!end.sends()) {
    standIn()->unreadablePins = 1;
    void* flush = end.startFlush({{&unreadable, end.enrol(unreadable), 1, 100}}, {100});
    ncclResult_t result = ncclSuccess;
    waitUntil("the flush to end", [&] {
      int done = 0;
      result = end.plugin().test(flush, &done, nullptr);
      return result != ncclSuccess || done != 0;
    });
    EXPECT_EQ(result, ncclSystemError);
    rank.expectWarning({"cannot flush GPU memory", "this host's NIC"});
  }
  transfer(end, piece, Cuda::Forbidden);
  EXPECT(logged(NCCL_LOG_WARN, {"lost"}).empty());
}

// An offset cut to 32 bits would land in the first fold.
void reachesPast4GiB(Rank& rank, Net& net) {
  const bool huge = rank.index() == 1;
  Memory memory(Kind::Device, (huge ? 4 * kGiB : 0) + 16 * kMiB);
  End end(rank, net);
  void* registration = end.enrol(memory);
  memory.writeCanary(0, 100 * kKiB);
  rank.barrier();
  transfer(end, {&memory, registration, memory.size() - 16 * kMiB + 1, 50000}, Cuda::Forbidden);
  if (huge) memory.checkCanary(0, 100 * kKiB);
}

void stripesOverRails(Rank& rank, Net& net) {
  constexpr size_t kSize = kMiB;
  fuseDevices(net, {0, 1});
  checkPairings(rank, net, Cuda::Forbidden, someSizes());
  Memory memory(Kind::Device, 2 * kSize);
  End end(rank, net);
  const Piece piece{&memory, end.enrol(memory), 128, kSize};
  EXPECT_EQ(standIn()->pinned.load(), 2);
  expectBothDevicesToCarry(rank, kSize, [&] { transfer(end, piece, Cuda::Forbidden); });
}

void stagesOverRdma(Rank& rank, Net& net) {
  EXPECT_EQ(net.properties(0).ptrSupport, NCCL_PTR_HOST | NCCL_PTR_CUDA);
  checkPairings(rank, net, Cuda::Allowed, someSizes());
  EXPECT_EQ(standIn()->pinned.load(), 0);
}

}  // namespace

Cases simulatedCases() {
  Cases cases = {
      {"both ports of a fused device carry GPU memory", {}, onGpu(stripesOverRails)},
  };
  const Cases once{
      {"staging over RDMA",
       {{"NCCL_NET_UCX_GPU_MEMORY", "staged"}, {"NCCL_PROTO", "^LL128"}},
       withoutPeerMemory(false, stagesOverRdma)},
      {"off with neither peer memory nor DMA-BUF", {}, staysOff(false, "nvidia_peermem"), 1},
      {"peer memory needs no CUDA module of UCX's", {{"UCX_MODULES", "ib,mlx5"}}, onGpu(usesPeerMemoryAlone)},
      {"memory that the NIC cannot pin is refused", {}, onGpu(noticesFailedPinning)},
      {"a range is pinned once", {}, onGpu(pinsOnce)},
      {"iflush reads through the NIC", {}, onGpu(flushesThroughNic)},
      {"a failed flush is a system error", {}, onGpu(reportsFailedFlush)},
      {"a range of more than 4 GiB", {}, onGpu(reachesPast4GiB)},
  };
  cases.insert(cases.end(), once.begin(), once.end());
  return cases;
}

Cases dmaBufCases() {
  Cases cases = {{"DMA-BUF carries every pairing", {}, withoutPeerMemory(true, usesDmaBuf)}};
  const Cases once{
      {"NCCL's descriptor reaches the NIC", {}, takesNcclsDescriptor},
      {"off with NCCL_DMABUF_ENABLE=0",
       {{"NCCL_DMABUF_ENABLE", "0"}},
       staysOff(true, "NCCL_DMABUF_ENABLE"),
       1},
      {"a DMA-BUF that cannot be exported is refused", {}, withoutPeerMemory(true, noticesFailedExport)},
  };
  cases.insert(cases.end(), once.begin(), once.end());
  return cases;
}

}  // namespace nccl_ucx::test
