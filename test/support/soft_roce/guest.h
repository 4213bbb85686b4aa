// For cases that run in the guest, where the plugin's devices 0 and 1 are rxe0 and rxe1. All but
// `packetsReceivedBy` serves on the software ConnectX too.
#pragma once

#include <array>

#include "support/connectx/control.h"
#include "support/net.h"
#include "support/process.h"

namespace nccl_ucx::test {

inline int64_t packetsSentBy(int device) {
  if (connectx::isPresent()) return connectx::packetsSentBy(device);
  return std::stoll(
      readFile("/sys/class/infiniband/rxe" + std::to_string(device) + "/ports/1/hw_counters/sent_pkts"));
}

// As its interface counts them, since the device does not count those for a queue pair that is gone.
inline int64_t packetsReceivedBy(int device) {
  return std::stoll(readFile("/sys/class/net/veth" + std::to_string(device) + "/statistics/rx_packets"));
}

inline void fuseDevices(Net& net, const std::vector<int>& members) {
  int fused = -1;
  EXPECT_OK(net.plugin().makeVDevice(&fused, members));
  net.useDevice(fused);
}

// Each device must send at least 40% of the packets that the bytes take. Every rank calls it.
inline void expectBothDevicesToCarry(Rank& rank, size_t bytes, const std::function<void()>& transfer) {
  constexpr int64_t kPacket = 4096;
  const std::array before{packetsSentBy(0), packetsSentBy(1)};
  rank.barrier();
  transfer();
  rank.barrier();
  for (const int device : {0, 1}) {
    EXPECT_LE(static_cast<int64_t>(bytes) / kPacket * 4 / 10, packetsSentBy(device) - before[device]);
  }
}

}  // namespace nccl_ucx::test
