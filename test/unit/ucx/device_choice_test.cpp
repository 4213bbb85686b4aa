#include "base/text.h"
#include "support/catch.h"
#include "unit/helpers.h"
#include "unit/made_up_machine.h"

namespace nccl_ucx::test {
namespace {

using ucx::GpuAccess;

// Two HDR cards and an Ethernet interface.
class Node : public MadeUpMachine {
 public:
  Node() {
    add(interfaceAt("eth0", "192.0.2.1"), "0000:01:00.0", "25000");
    add(Adapter{.name = "mlx5_0", .pci = "0000:3b:00.0"});
    add(Adapter{.name = "mlx5_1", .pci = "0000:86:00.0", .guid = "b859:9f03:00d4:2000"});
  }

  std::string transport(const std::string& list) const { return choose({{"UCX_TLS", list}})[0].transport; }
  std::string failure(Status status, const Environment& environment) const {
    return refusal(status, [&] { choose(environment); });
  }
};

}  // namespace

TEST_CASE("a TCP device has its true speed and PCI path", "[devices]") {
  MadeUpMachine machine;
  machine.add(interfaceAt("eth0", "192.0.2.1"), "0000:3b:00.1", "100000");
  machine.add(interfaceAt("eth1", "192.0.2.2"), "0000:00:03.0/virtio0");
  machine.add(interfaceAt("bond0.7", "192.0.2.3"), "", "200000");
  machine.write("class/net/bond0.7/lower_bond0", "");
  machine.write("class/net/bond0/lower_eth0", "");
  machine.add(interfaceAt("veth0", "192.0.2.4"));
  const auto devices = machine.choose();
  REQUIRE(devices.size() == 4);
  CHECK(devices[0].speed == 100000);
  CHECK(devices[0].pciPath == machine.pciPath("0000:3b:00.1"));
  CHECK(devices[1].speed == 10000);
  CHECK(devices[1].pciPath == machine.pciPath("0000:00:03.0"));
  CHECK(devices[2].pciPath == devices[0].pciPath);
  CHECK(devices[3].pciPath.empty());
  CHECK(devices[3].guid == 3);
  CHECK(devices[3].controlAddress.text() == "192.0.2.4");
  CHECK((!devices[0].rdma && !devices[0].canPut && devices[0].gpu == GpuAccess::None));
}

TEST_CASE("only interfaces that share a subnet bind their source address", "[devices]") {
  MadeUpMachine machine;
  machine.add(interfaceAt("eth0", "192.0.2.1"));
  machine.add(interfaceAt("eth1", "192.0.2.2"));
  machine.add(interfaceAt("eth2", "198.51.100.1"));
  const auto devices = machine.choose();
  CHECK((devices[0].bindsSource && devices[1].bindsSource && !devices[2].bindsSource));
}

TEST_CASE("eight cards come in PCI order, whatever their names", "[devices]") {
  MadeUpMachine machine;
  machine.add(interfaceAt("ib0", "192.0.2.1"));
  machine.add(Adapter{.name = "rxe0", .guid = "0000:0000:0000:0000", .transports = {"rc_verbs", "ud_verbs"}});
  machine.write("class/infiniband/rxe0/node_guid", "5054:00ff:fe12:3456");
  const std::pair<int, int> cards[] = {{0, 0x4b},  {1, 0x54},  {2, 0x0c}, {3, 0x12},
                                       {10, 0xcc}, {11, 0x8d}, {8, 0x94}, {9, 0xba}};
  for (const auto& [number, bus] : cards) {
    machine.add(Adapter{.name = formatted("mlx5_%d", number),
                        .pci = formatted("0000:%02x:00.0", bus),
                        .guid = formatted("0c42:a103:0000:%04x", bus),
                        .rate = "400 Gb/sec (4X NDR)"});
  }
  CHECK(machine.chosenNames() ==
        "mlx5_2:1,mlx5_3:1,mlx5_0:1,mlx5_1:1,mlx5_11:1,mlx5_8:1,mlx5_9:1,mlx5_10:1,rxe0:1");
  const auto devices = machine.choose();
  CHECK(devices[0].guid == 0x0c42a1030000000c);
  CHECK(devices[0].speed == 400000);
  CHECK(devices[0].pciPath == machine.pciPath("0000:0c:00.0"));
  CHECK(devices[0].transport == "rc_mlx5");
  CHECK(devices[8].pciPath.empty());
  CHECK(devices[8].guid == 0x505400fffe123456);
  CHECK(devices[8].transport == "rc_verbs");
  for (const ucx::Device& device : devices) {
    CHECK((device.rdma && device.canPut && device.port == 1));
    CHECK(device.controlAddress.text() == "192.0.2.1");
  }
  CHECK(machine.chosenNames({{"NCCL_IB_HCA", "mlx5_1"}}) == "mlx5_1:1,mlx5_11:1,mlx5_10:1");
  CHECK(machine.chosenNames({{"NCCL_IB_HCA", "=mlx5_1:1,mlx5_2"}}) == "mlx5_2:1,mlx5_1:1");
  CHECK(machine.chosenNames({{"NCCL_IB_HCA", "^mlx5"}}) == "rxe0:1");
}

TEST_CASE("the two ports of a card share a path and a GUID, but not a port number", "[devices]") {
  MadeUpMachine machine;
  if (GENERATE(true, false)) {
    machine.add(Adapter{.name = "mlx5_0", .pci = "0000:3b:00.0"});
    machine.add(Adapter{.name = "mlx5_1", .pci = "0000:3b:00.1"});
  } else {
    machine.add(Adapter{.name = "mlx4_0", .pci = "0000:3b:00.0", .portsUp = {true, true}});
  }
  const auto devices = machine.choose();
  REQUIRE(devices.size() == 2);
  CHECK(devices[0].name != devices[1].name);
  CHECK(devices[0].guid == devices[1].guid);
  CHECK(devices[1].pciPath == machine.pciPath("0000:3b:00.0"));
  CHECK((devices[0].port == 1 && devices[1].port == 2));
}

TEST_CASE("a port that is down is dropped", "[devices]") {
  MadeUpMachine machine;
  machine.add(Adapter{
      .name = "mlx4_0", .pci = "0000:3b:00.0", .rate = "2.5 Gb/sec (1X SDR)", .portsUp = {false, true}});
  const LogTap tap;
  const auto devices = machine.choose();
  REQUIRE(devices.size() == 1);
  CHECK((devices[0].name == "mlx4_0:2" && devices[0].port == 2 && devices[0].speed == 2500));
  CHECK_THAT(tap.notes,
             containsText("device mlx4_0:1 dropped: it is down") && containsText("device mlx4_0:2 kept: "));
  CHECK(tap.warnings.empty());
}

TEST_CASE("a bonded RoCE port has the speed of all its links", "[devices]") {
  MadeUpMachine machine;
  machine.add(Adapter{
      .name = "mlx5_bond_0", .pci = "0000:3b:00.0", .rate = "100 Gb/sec (4X EDR)", .linkLayer = "Ethernet"});
  machine.add(interfaceAt("bond0", "192.0.2.1"), "", "200000");
  machine.write("class/net/bond0/bonding/slaves", "eth0 eth1");
  machine.write("class/infiniband/mlx5_bond_0/ports/1/gid_attrs/ndevs/0", "bond0");
  const ucx::Device device = machine.choose().at(0);
  CHECK((device.name == "mlx5_bond_0:1" && device.roce && device.speed == 200000));
}

TEST_CASE("discovery opens only what it may use", "[devices]") {
  Node node;
  SECTION("TCP") {
    CHECK(node.chosenNames({{"NCCL_IB_DISABLE", "1"}}) == "eth0");
    CHECK(node.opened.empty());
  }
  SECTION("one card") {
    node.peerMemory = node.nicTakesDmaBuf = true;
    CHECK(node.chosenNames({{"NCCL_IB_HCA", "mlx5_1"}}) == "mlx5_1:1");
    CHECK(joined(node.opened) == "mlx5_1");
  }
}

TEST_CASE("the user's transport list picks among the network transports", "[devices]") {
  const Node node;
  CHECK(node.transport("all") == "rc_mlx5");
  CHECK(node.transport("ib,sm,self") == "rc_mlx5");
  CHECK(node.transport("RC_X, cuda_copy, gdr_copy") == "rc_mlx5");
  CHECK(node.transport("rc_v") == "rc_verbs");
  CHECK(node.transport("dc,cuda_copy,cuda_ipc") == "dc_mlx5");
  CHECK(node.transport("^rc") == "dc_mlx5");
  CHECK(node.transport("^cuda,tcp") == "rc_mlx5");
  CHECK(node.transport("\\ud_verbs") == "ud_verbs");
  CHECK_FALSE(node.choose({{"UCX_TLS", "ud"}})[0].canPut);
}

TEST_CASE("settings meant for MPI that idle RDMA ports draw a warning with the whole cure", "[devices]") {
  const Node node;
  const LogTap tap;
  Environment environment{{"UCX_TLS", "tcp"}, {"UCX_NET_DEVICES", "eth0"}};
  SECTION("both lists") {
    CHECK(node.chosenNames(environment) == "eth0");
    CHECK_THAT(tap.warnings,
               containsText("mlx5_0:1,mlx5_1:1 stay idle because of UCX_TLS=tcp and UCX_NET_DEVICES=eth0") &&
                   containsText("NCCL_UCX_TLS=all and NCCL_UCX_NET_DEVICES=all"));
  }
  SECTION("the cure works") {
    environment.insert({{"NCCL_UCX_TLS", "all"}, {"NCCL_UCX_NET_DEVICES", "all"}});
    CHECK(node.chosenNames(environment) == "mlx5_0:1,mlx5_1:1");
    CHECK(tap.warnings.empty());
  }
  SECTION("one port of two") {
    CHECK(node.chosenNames({{"UCX_NET_DEVICES", "mlx5_0:1"}}) == "mlx5_0:1");
    CHECK_THAT(tap.warnings, containsText("ports mlx5_1:1 stay idle") && !containsText("TLS"));
  }
  SECTION("a choice that is meant draws none") {
    CHECK(node.chosenNames({{"NCCL_UCX_NET_DEVICES", "mlx5_1:1"}}) == "mlx5_1:1");
    CHECK(node.chosenNames({{"UCX_NET_DEVICES", "mlx5_0:1"}, {"NCCL_IB_HCA", "mlx5_0"}}) == "mlx5_0:1");
    environment["NCCL_IB_DISABLE"] = "1";
    CHECK(node.chosenNames(environment) == "eth0");
    CHECK(tap.warnings.empty());
  }
}

TEST_CASE("a port list that matches nothing draws a warning, unless it excludes", "[devices]") {
  const Node node;
  const LogTap tap;
  CHECK(node.chosenNames({{"NCCL_IB_HCA", "^mlx5"}}) == "eth0");
  CHECK(tap.warnings.empty());
  CHECK(node.chosenNames({{"NCCL_IB_HCA", "MLX5"}}) == "eth0");
  CHECK_THAT(tap.warnings, containsText("NCCL_IB_HCA=MLX5") && containsText("mlx5_0:1,mlx5_1:1"));
}

TEST_CASE("a UCX without verbs is noticed", "[devices]") {
  MadeUpMachine machine;
  machine.add(Adapter{.name = "mlx5_0", .transports = {}});
  const LogTap tap;
  CHECK(machine.chosenNames() == "lo");
  CHECK_THAT(tap.warnings, containsText("UCX cannot drive the active RDMA ports mlx5_0:1"));
}

TEST_CASE("with no device left, the error names each cause", "[devices]") {
  const Node node;
  CHECK_THAT(
      node.failure(Status::System,
                   {{"NCCL_IB_HCA", "mlx4"}, {"NCCL_SOCKET_IFNAME", "lo"}, {"NCCL_UCX_NET_DEVICES", "eth0"}}),
      containsText("NCCL_IB_HCA=mlx4") && containsText("eth0 (not chosen by NCCL_SOCKET_IFNAME=lo)") &&
          containsText("lo (ruled out by NCCL_UCX_NET_DEVICES=eth0; set NCCL_UCX_NET_DEVICES=all"));
  CHECK_THAT(node.failure(Status::System, {{"UCX_TLS", "sm,self"}}), containsText("UCX_TLS=sm,self"));
  CHECK_THAT(node.failure(Status::System, {{"NCCL_SOCKET_IFNAME", "hsn"}}),
             containsText("handshake") && containsText("NCCL_SOCKET_IFNAME=hsn"));
}

TEST_CASE("MPI's lists are set aside where NCCL itself would use TCP", "[devices]") {
  const LogTap tap;
  CHECK(Node().chosenNames({{"NCCL_IB_HCA", "mlx4"}, {"UCX_NET_DEVICES", "mlx5_0:1"}}) == "eth0");
}

TEST_CASE("NCCL_IB_PKEY is an index, where UCX wants the key", "[devices]") {
  const Node node;
  node.write("class/infiniband/mlx5_0/ports/1/pkeys/1", "0x8012");
  node.write("class/infiniband/mlx5_1/ports/1/pkeys/1", "0x0000");
  CHECK(node.choose({{"NCCL_IB_PKEY", "1"}, {"NCCL_IB_HCA", "mlx5_0"}})[0].partitionKey == 0x12);
  CHECK_THAT(node.failure(Status::InvalidUsage, {{"NCCL_IB_PKEY", "1"}}),
             containsText("mlx5_1/ports/1/pkeys"));
}

TEST_CASE("GPUDirect is on exactly where everything it needs is there", "[devices][property]") {
  Node node;
  for (unsigned bits = 0; bits < 1 << 7; ++bits) {
    CAPTURE(bits);
    const auto bit = [&](int index) { return (bits >> index & 1) != 0; };
    node.peerMemory = bit(0);
    node.nicTakesDmaBuf = bit(1);
    node.gpuGivesDmaBuf = bit(3);
    node.builtWithCuda = bit(4);
    const Environment environment{{"UCX_TLS", bit(5) ? "rc" : "ud"},
                                  {"NCCL_NET_UCX_GPU_MEMORY", bit(6) ? "auto" : "off"},
                                  {"NCCL_DMABUF_ENABLE", bit(2) ? "1" : "0"}};
    GpuAccess expected = GpuAccess::None;
    if (bit(4) && bit(5) && bit(6)) {
      if (bit(1) && bit(3) && bit(2)) expected = GpuAccess::DmaBuf;
      if (bit(0)) expected = GpuAccess::PeerMemory;
    }
    const LogTap tap;
    const ucx::Device device = node.choose(environment)[1];
    REQUIRE(device.gpu == expected);
    REQUIRE(device.takesDmaBuf == (expected != GpuAccess::None && bit(1) && bit(2)));
    REQUIRE_THAT(tap.notes, containsText(formatted("GPUDirect %s mlx5_0:1,mlx5_1:1: ",
                                                   expected == GpuAccess::None ? "off" : "on")));
  }
}

TEST_CASE("under RCCL, GPUDirect is on only by a way that passed its trial", "[devices]") {
  Node node;
  node.vendor = gpu::Vendor::Amd;
  node.peerMemory = node.nicTakesDmaBuf = node.gpuGivesDmaBuf = true;
  const bool byAddress = GENERATE(false, true);
  const bool byDmaBuf = GENERATE(false, true);
  node.trial = {byAddress ? "" : "bad address", byDmaBuf ? "" : "no export"};
  const LogTap tap;
  const ucx::Device device = node.choose()[0];
  CHECK(device.gpuVendor == gpu::Vendor::Amd);
  CHECK(device.gpu == (byAddress ? GpuAccess::PeerMemory : byDmaBuf ? GpuAccess::DmaBuf : GpuAccess::None));
  CHECK(device.takesDmaBuf == byDmaBuf);
  if (!device.hasGpuDirect()) CHECK_THAT(tap.notes, containsText("bad address") && containsText("no export"));
}

TEST_CASE("under RCCL, the variable that relaxes PCIe ordering draws a warning", "[devices]") {
  Node node;
  node.vendor = gpu::Vendor::Amd;
  node.peerMemory = true;
  const auto warnings = [&](const Environment& environment) {
    const LogTap tap;
    REQUIRE(node.choose(environment)[0].hasGpuDirect());
    return tap.warnings;
  };
  const std::string ours = "NCCL_UCX_IB_PCI_RELAXED_ORDERING";
  for (const char* value : {"on", "auto", "try"})
    CHECK_THAT(warnings({{ours, value}}), containsText(ours + "=" + value + " may let an AMD GPU"));
  CHECK(warnings({{ours, "off"}, {"NCCL_IB_PCI_RELAXED_ORDERING", "1"}}).empty());
  CHECK(warnings({{ours, "n"}}).empty());
  CHECK(warnings({{"UCX_IB_PCI_RELAXED_ORDERING", "on"}}).empty());
}

TEST_CASE("staging needs CUDA, on any transport", "[devices]") {
  Node node;
  const Environment environment{{"NCCL_NET_UCX_GPU_MEMORY", "staged"},
                                {"NCCL_PROTO", "Simple"},
                                {"NCCL_IB_DISABLE", GENERATE("0", "1")}};
  CHECK_THAT(node.failure(Status::InvalidUsage, environment), containsText("libcuda.so.1"));
  node.builtWithCuda = false;
  CHECK_THAT(node.failure(Status::InvalidUsage, environment), containsText("built without cuda.h"));
  node.builtWithCuda = node.hasCuda = true;
  CHECK(node.choose(environment)[0].gpu == GpuAccess::Staged);
}

}  // namespace nccl_ucx::test
