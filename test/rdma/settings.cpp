// Devices and settings, on the guest's two Soft-RoCE ports.

#include <algorithm>

#include "rdma/watch.h"
#include "support/harness.h"

namespace nccl_ucx::test {
namespace {

using Names = std::vector<std::string>;

Names deviceNames(const Net& net) {
  Names names;
  for (int device = 0; device < net.deviceCount(); ++device) names.emplace_back(net.properties(device).name);
  return names;
}

void expectDevices(const Variables& environment, const Names& names) {
  runNets(1, {.environment = environment}, [&](Rank&, Net& net) { EXPECT_EQ(deviceNames(net), names); });
}

// Sends from rxe0 to rxe1, and gives the sender the one header that the data had.
void sendAndWatch(Rank& rank, Net& net, const std::function<void(const Wiretap::Packet&)>& check) {
  const Slots slots{1, 20 * kKiB};
  net.useDevice(rank.index());
  if (rank.index() == 1) return Receiver(net.acceptFrom(0), slots).expect({slots.bytes});
  Sender sender(net.connectTo(1), slots);
  const Wiretap wiretap;
  sender.send({slots.bytes}).wait();
  const std::set<Wiretap::Packet> packets = wiretap.writes();
  EXPECT_EQ(packets.size(), 1U);
  check(*packets.begin());
}

}  // namespace

TEST_CASE("RDMA ports are preferred to TCP, and described as the kernel describes them") {
  runNets(1, {}, [](Rank&, Net& net) {
    EXPECT_EQ(deviceNames(net), Names{"rxe0", "rxe1"});
    for (const int device : {0, 1}) {
      const std::string folder = "/sys/class/infiniband/rxe" + std::to_string(device);
      const ncclNetProperties_v12_t properties = net.properties(device);
      std::string guid = readFile(folder + "/sys_image_guid");
      std::erase(guid, ':');
      const uint64_t number = std::stoull(guid, nullptr, 16);
      // NCCL's own transport passes on the bytes as the NIC gives them.
      EXPECT(properties.guid == number || properties.guid == __builtin_bswap64(number));
      EXPECT_EQ(properties.speed, static_cast<int>(1000 * std::stod(readFile(folder + "/ports/1/rate"))));
      EXPECT_EQ(properties.port, 1);
      EXPECT(properties.pciPath == nullptr);
    }
    EXPECT_EQ(logged(NCCL_LOG_INFO, {"GPUDirect on", "peer memory"}).size(), 1U);
    // Soft-RoCE itself takes no DMA-BUF.
    EXPECT_EQ(net.properties(0).ptrSupport, NCCL_PTR_HOST | NCCL_PTR_CUDA);
  });
}

TEST_CASE("NCCL_IB_HCA and NCCL_IB_DISABLE choose the devices") {
  expectDevices({{"NCCL_IB_HCA", "=rxe1:1"}}, {"rxe1"});
  expectDevices({{"NCCL_IB_HCA", "^rxe1"}}, {"rxe0"});
  expectDevices({{"NCCL_IB_DISABLE", "1"}}, {"lo"});
}

TEST_CASE("a port has NCCL's own name only with its index and its access to GPU memory") {
  expectDevices({{"NCCL_NET_UCX_GPU_MEMORY", "off"}}, {"rxe0_ucx", "rxe1_ucx"});
  expectDevices({{"NCCL_UCX_NET_DEVICES", "rxe1:1"}}, {"rxe1_ucx"});
  runNets(1, {.environment = {{"NCCL_IB_DEVICE_PCI_ORDER", "0"}}},
          [](Rank&, Net& net) { EXPECT_EQ(deviceNames(net), verbsDevices()); });
}

TEST_CASE("settings meant for MPI that idle the ports draw a warning, and its cure works") {
  Variables environment{{"UCX_TLS", "tcp"}, {"UCX_NET_DEVICES", "lo"}};
  runNets(1, {.environment = environment}, [](Rank& rank, Net& net) {
    EXPECT_EQ(deviceNames(net), Names{"lo"});
    rank.expectWarning({"rxe0:1", "rxe1:1", "UCX_TLS=tcp", "NCCL_UCX_TLS=all", "NCCL_UCX_NET_DEVICES=all"});
  });
  environment.insert(environment.end(), {{"NCCL_UCX_TLS", "all"}, {"NCCL_UCX_NET_DEVICES", "all"}});
  runNets(2, {.environment = environment}, [](Rank& rank, Net& net) {
    sendAndWatch(rank, net, [](const Wiretap::Packet& packet) { EXPECT_EQ(packet.source, "198.51.100.1"); });
  });
}

TEST_CASE("a job script written for NVIDIA's plugin works") {
  const Variables environment{
      {"NCCL_NET", "UCX"},
      {"NCCL_PLUGIN_P2P", "ucx"},
      {"NCCL_IB_HCA", "rxe0,rxe1"},
      {"NCCL_UCX_TLS", "rc,dc,cuda_copy,cuda_ipc"},
      {"NCCL_UCX_RNDV_THRESH", "0"},
      {"NCCL_UCX_RNDV_SCHEME", "get_zcopy"},
      {"NCCL_UCX_ZCOPY_THRESH", "1"},
      {"NCCL_UCX_CUDA_DISABLE", "1"},
      {"UCX_MEMTYPE_CACHE", "n"},
      {"UCX_IB_PCI_RELAXED_ORDERING", "on"},
      {"UCX_RC_MLX5_TM_ENABLE", "y"},
  };
  runNets(2, {.environment = environment}, [](Rank& rank, Net& net) {
    EXPECT_EQ(deviceNames(net), Names{"rxe0", "rxe1"});
    const Plan plan = randomPlan(testSeed(), 10, 100 * kKiB);
    Duplex(net, rank.peer(), plan.slots).exchange(plan);
  });
}

TEST_CASE("the NCCL_IB settings reach the queue pair and the wire") {
  // GID 0 is the link-local address and GID 1 the first IPv4 address, which UCX would choose.
  runShell("ip address replace 198.51.100.11/24 dev veth0; ip address replace 198.51.100.12/24 dev veth1");
  const Variables environment{
      {"NCCL_IB_GID_INDEX", "2"}, {"NCCL_IB_SL", "5"},
      {"NCCL_IB_TC", "96"},       {"NCCL_IB_PKEY", "0"},
      {"NCCL_IB_TIMEOUT", "19"},  {"NCCL_IB_RETRY_CNT", "4"},
      {"UCX_IB_SL", "1"},         {"NCCL_IB_PCI_RELAXED_ORDERING", "1"},
  };
  runRanks(2, {.environment = environment}, [](Rank& rank) {
    Net net(rank, 8);  // the variables win over it
    sendAndWatch(rank, net, [](const Wiretap::Packet& packet) {
      EXPECT_EQ(packet.source, "198.51.100.11");
      EXPECT_EQ(packet.trafficClass, 96);
      EXPECT_EQ(packet.partitionKey, 0xFFFF);
    });
    EXPECT_EQ(verbsSettings().serviceLevel, 5);
    EXPECT_EQ(verbsSettings().timeout, 19);
    EXPECT_EQ(verbsSettings().retries, 4);
    // A UCX that cannot do it on this device says that it was asked.
    EXPECT(verbsSettings().relaxedOrdering || !logged(NCCL_LOG_INFO, {"relaxed order", "requested"}).empty());
  });
  runShell("ip address del 198.51.100.11/24 dev veth0; ip address del 198.51.100.12/24 dev veth1");
}

TEST_CASE("the NCCL_IB settings choose a GID by its subnet, and a class for clear-to-sends") {
  runShell("ip address replace 203.0.113.1/24 dev veth0; ip address replace 203.0.113.2/24 dev veth1");
  const Variables environment{{"NCCL_IB_ADDR_FAMILY", "AF_INET"},
                              {"NCCL_IB_ADDR_RANGE", "203.0.113.0/24"},
                              {"NCCL_IB_ROCE_VERSION_NUM", "2"},
                              {"NCCL_IB_TC", "96"},
                              {"NCCL_IB_FIFO_TC", "192"}};
  runNets(2, {.environment = environment}, [](Rank& rank, Net& net) {
    sendAndWatch(rank, net, [](const Wiretap::Packet& packet) {
      EXPECT_EQ(packet.source, "203.0.113.1");
      EXPECT_EQ(packet.trafficClass, 96);
    });
    // A session has one control path.
    EXPECT_EQ(std::ranges::count(verbsSettings().trafficClasses, 192), 1);
    const Plan plan = randomPlan(testSeed(), 10, 100 * kKiB);
    Duplex(net, rank.peer(), plan.slots).exchange(plan);
  });
  runShell("ip address del 203.0.113.1/24 dev veth0; ip address del 203.0.113.2/24 dev veth1");
}

TEST_CASE("each communicator's traffic class reaches the wire") {
  runRanks(2, {.table = GENERATE(10, 12), .environment = {{"UCX_IB_TRAFFIC_CLASS", "32"}}}, [](Rank& rank) {
    for (const int trafficClass : {12, 160, NCCL_NET_TRAFFIC_CLASS_UNDEF}) {
      Net net(rank, trafficClass);
      sendAndWatch(rank, net, [&](const Wiretap::Packet& packet) {
        EXPECT_EQ(packet.trafficClass, trafficClass < 0 ? 32 : trafficClass);
        EXPECT_EQ(verbsSettings().serviceLevel, trafficClass == 12 ? 12 : 0);
      });
    }
  });
}

}  // namespace nccl_ucx::test
