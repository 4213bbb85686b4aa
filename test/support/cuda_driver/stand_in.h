// What a test can ask of, and tell, the stand-in driver.
#pragma once

#include <atomic>

namespace nccl_ucx::test {

struct StandIn {
  std::atomic<int> calls = 0;  // of any CUDA, HIP or HSA function, from any thread
  // Registrations of device memory that the NIC holds now, and those ever made through a DMA-BUF.
  std::atomic<int> pinned = 0;
  std::atomic<int> dmaBufsPinned = 0;
  std::atomic<int> lastDmaBuf = -1;  // the descriptor that the last of those came with
  std::atomic<int> exportsOverPcie = 0;

  bool peerMemory = true;  // the NIC can register device memory by its address
  bool dmaBuf = false;     // the GPU and the NIC claim to support DMA-BUF
  bool exportFails = false;
  bool fineGrained = true;              // an AMD GPU can allocate such memory
  std::atomic<int> unreadablePins = 0;  // the NIC cannot read through that many of the next registrations
};

extern "C" StandIn* gpuStandIn();

}  // namespace nccl_ucx::test
