// Where the choice of devices must agree with NCCL's own transport, and with what the user named.

#include "base/port_name.h"
#include "base/text.h"
#include "support/catch.h"
#include "unit/helpers.h"
#include "unit/made_up_machine.h"

namespace nccl_ucx::test {
namespace {

class GpuNode : public MadeUpMachine {
 public:
  explicit GpuNode(const std::vector<Adapter>& adapters = {{.name = "mlx5_0", .pci = "0000:3b:00.0"},
                                                           {.name = "mlx5_1", .pci = "0000:86:00.0"}}) {
    peerMemory = true;
    add(interfaceAt("eth0", "192.0.2.1"));
    for (const Adapter& adapter : adapters) add(adapter);
  }

  std::string ncclNames(const Environment& environment = {}) const {
    std::vector<std::string> names;
    for (const ucx::Device& device : choose(environment)) names.push_back(device.ncclName);
    return joined(names);
  }
  std::string warnings(const Environment& environment) const {
    const LogTap tap;
    choose(environment);
    return tap.warnings;
  }
  std::string failure(const Environment& environment) const {
    return refusal(Status::System, [&] { choose(environment); });
  }
};

}  // namespace

TEST_CASE("a port has NCCL's name only if it takes GPU memory", "[devices]") {
  GpuNode node;
  CHECK(node.ncclNames() == "mlx5_0,mlx5_1");
  CHECK(node.ncclNames({{"NCCL_NET_UCX_GPU_MEMORY", "off"}}) == "mlx5_0_ucx,mlx5_1_ucx");
  CHECK(node.ncclNames({{"UCX_TLS", "ud"}}) == "mlx5_0_ucx,mlx5_1_ucx");
  node.peerMemory = false;
  const LogTap tap;
  CHECK(node.ncclNames() == "mlx5_0_ucx,mlx5_1_ucx");
  CHECK_THAT(tap.notes,
             containsText("mlx5_0:1 is named mlx5_0_ucx in NCCL's topology, because it has no GPUDirect"));
}

TEST_CASE("a port has NCCL's name only at NCCL's index", "[devices]") {
  const Adapter last{.name = "mlx5_1", .pci = "0000:86:00.0"};
  const auto behind = [&](Adapter first) {
    first.pci = "0000:3b:00.0";
    return GpuNode({first, last}).ncclNames();
  };
  CHECK(behind({.name = "irdma0", .transports = {}}) == "mlx5_1_ucx");
  CHECK(behind({.name = "mlx5_0", .opens = false}) == "mlx5_1");
  CHECK(behind({.name = "mlx5_0", .portsUp = {false}}) == "mlx5_1");
  CHECK(behind({.name = "usnic_0", .linkLayer = "Unknown", .transports = {}}) == "mlx5_1");
  CHECK(behind({.name = "mlx4_0", .portsUp = {true, true}}) == "mlx4_0,mlx4_0_p2,mlx5_1");

  const GpuNode node;
  CHECK(node.ncclNames({{"NCCL_IB_HCA", "mlx5_1"}}) == "mlx5_1");
  CHECK(node.ncclNames({{"UCX_NET_DEVICES", "mlx5_0:1"}}) == "mlx5_0");
  CHECK(node.ncclNames({{"UCX_NET_DEVICES", "mlx5_1:1"}}) == "mlx5_1_ucx");
}

TEST_CASE("a port answers to its plain name, whatever NCCL calls it", "[devices]") {
  GpuNode node;
  node.peerMemory = false;
  CHECK(node.ncclNames({{"NCCL_NET_FORCE_MERGE", "mlx5_0:1,mlx5_1"}}) == "mlx5_0,mlx5_1");
  CHECK(node.ncclNames({{"NCCL_NET_FORCE_MERGE", "mlx5_10,mlx5_11;mlx5_0_dma"}}) == "mlx5_0_dma,mlx5_1_ucx");
  for (const char* name : {"mlx5_1", "mlx5_1_ucx", "mlx5_1_dma"})
    CHECK(
        (isNameOfPort(name, "mlx5_1") && isNameOfPort(name, "mlx5_1:1") && !isNameOfPort(name, "mlx5_1:2")));
  for (const char* name : {"mlx5_10", "mlx5_1_p2", "mlx5_1+mlx5_2"})
    CHECK_FALSE(isNameOfPort(name, "mlx5_1"));
}

TEST_CASE("NCCL_IB_DEVICE_PCI_ORDER=0 takes the order of libibverbs", "[devices]") {
  const GpuNode node({{.name = "mlx5_0", .pci = "0000:86:00.0"}, {.name = "mlx5_1", .pci = "0000:3b:00.0"}});
  CHECK(node.ncclNames() == "mlx5_1,mlx5_0");
  CHECK(node.ncclNames({{"NCCL_IB_DEVICE_PCI_ORDER", "0"}}) == "mlx5_0,mlx5_1");
}

TEST_CASE("a virtual function has its card's PCI path, unless NCCL_IB_MERGE_VFS=0", "[devices]") {
  const GpuNode node({Adapter{.name = "mlx5_9", .pci = "0000:3b:01.0"}});
  node.link("class/infiniband/mlx5_9/device/physfn", "0000:3b:00.0");
  CHECK(node.choose()[0].pciPath == node.pciPath("0000:3b:00.0"));
  CHECK(node.choose({{"NCCL_IB_MERGE_VFS", "0"}})[0].pciPath == node.pciPath("0000:3b:01.0"));
}

TEST_CASE("a port with Data Direct has that PCI path, and every receive flushed", "[devices]") {
  GpuNode node({{.name = "mlx5_0", .pci = "0000:03:00.0", .dataDirect = "0009:01:00.0"},
                {.name = "mlx5_1", .pci = "0000:86:00.0"}});
  node.write("class/infiniband/mlx5_1/device/device", "0x1023");  // a ConnectX-8 that lacks it
  node.nicTakesDmaBuf = true;
  const auto devices = node.choose();
  CHECK(devices[0].pciPath == node.pciPath("0009:01:00.0"));
  CHECK((devices[0].needsFlush() && !devices[1].needsFlush()));
  CHECK(node.ncclNames() == "mlx5_0_dma,mlx5_1");
  CHECK(node.ncclNames({{"NCCL_IB_DATA_DIRECT", "2"}}) == "mlx5_0_ucx,mlx5_1_ucx");
  for (const char* off : {"NCCL_IB_DATA_DIRECT", "NCCL_DMABUF_ENABLE"}) {
    const ucx::Device device = node.choose({{off, "0"}})[0];
    CHECK((!device.usesDataDirect && device.ncclName == "mlx5_0"));
    CHECK(device.pciPath == node.pciPath("0000:03:00.0"));
  }
}

TEST_CASE("NCCL's variables choose a RoCE port's GID", "[devices]") {
  const GpuNode node({{.name = "mlx5_0", .linkLayer = "Ethernet"}, {.name = "mlx5_1"}});
  int index = 0;
  for (const char* address : {"fe80::1", "::ffff:c000:0201", "2001:db8:1::1", "::", "::ffff:0a07:0001",
                              "2001:db8:2::1", "::ffff:0a08:0001"}) {
    for (const char* type : {"IB/RoCE v1", "RoCE v2"}) {
      const std::string port = "class/infiniband/mlx5_0/ports/1";
      node.write(formatted("%s/gids/%d", port.c_str(), index), address);
      if (address != std::string("::"))
        node.write(formatted("%s/gid_attrs/types/%d", port.c_str(), index), type);
      ++index;
    }
  }
  const auto gid = [&](const Environment& environment) { return node.choose(environment)[0].gidIndex; };
  const std::pair ipv6{"NCCL_IB_ADDR_FAMILY", "AF_INET6"};
  const LogTap tap;
  CHECK(gid({}) == -1);
  CHECK(gid({{"NCCL_IB_ADDR_FAMILY", "AF_INET"}}) == 3);
  CHECK(gid({{"NCCL_IB_ROCE_VERSION_NUM", "1"}}) == 2);
  CHECK(gid({ipv6}) == 5);
  CHECK(gid({{"NCCL_IB_ADDR_RANGE", "10.0.0.0/8"}}) == 9);
  CHECK(gid({{"NCCL_IB_ADDR_RANGE", " 10.9.0.0 / 13\r"}, {"NCCL_IB_ROCE_VERSION_NUM", "1"}}) == 12);
  CHECK(gid({ipv6, {"NCCL_IB_ADDR_RANGE", "2001:db8:2::/48"}}) == 11);
  CHECK(gid({ipv6, {"NCCL_IB_GID_INDEX", "3"}}) == 3);
  CHECK(node.choose({{"NCCL_IB_GID_INDEX", "3"}})[1].gidIndex == -1);  // InfiniBand
  CHECK(tap.warnings.empty());
  CHECK(gid({{"NCCL_IB_ADDR_RANGE", "172.16.0.0/12"}}) == -1);
  CHECK_THAT(tap.warnings, containsText("no GID of mlx5_0:1 fits") && containsText("3 (192.0.2.1, v2)"));
}

TEST_CASE("NCCL_IB_PKEY_VALUE wins over the index, and index 0 needs no table", "[devices]") {
  const GpuNode node;
  CHECK(node.choose({{"NCCL_IB_PKEY_VALUE", "0x8012"}, {"NCCL_IB_PKEY", "5"}})[0].partitionKey == 0x12);
  CHECK(node.choose({{"NCCL_IB_PKEY", "0"}})[0].partitionKey == -1);
}

TEST_CASE("a named port that is missing, down or unusable draws a warning", "[devices]") {
  const GpuNode node({{.name = "mlx5_0"},
                      {.name = "mlx5_1", .portsUp = {false}},
                      {.name = "mlx5_10"},
                      {.name = "hfi1_0", .transports = {}}});
  const auto warnings = [&](const char* list) { return node.warnings({{"NCCL_IB_HCA", list}}); };
  for (const char* list : {"", "mlx5", "=mlx5_0:1,mlx5_10", "^mlx5_1,mlx4"}) CHECK(warnings(list).empty());
  CHECK_THAT(warnings("mlx5_0,mlx5_1,mlx5_7,mlx5_10:2"),
             containsText("used: mlx5_1 (down), mlx5_7 (missing), mlx5_10:2 (missing);"));
  CHECK_THAT(warnings("mlx5_0,hfi1_0"), containsText("UCX cannot drive the active RDMA ports hfi1_0:1"));
  CHECK_THAT(warnings("mlx5_0:1 mlx5_10:1"), containsText("it counts as port 1 of mlx5_0"));
  CHECK(node.warnings({{"NCCL_IB_HCA", "mlx5_7"}, {"NCCL_IB_DISABLE", "1"}}).empty());
  const auto listing = [&](const char* list) { return node.warnings({{"NCCL_UCX_NET_DEVICES", list}}); };
  for (const char* list : {"all", "mlx5_0", "mlx5_*:1,eth0", "^mlx5_7:1"}) CHECK(listing(list).empty());
  CHECK_THAT(listing("mlx5_0:1,mlx5_1:1,mlx5_7:1"),
             containsText("used: mlx5_1:1 (down") && containsText("mlx5_7:1 (missing)"));
  CHECK_THAT(GpuNode(std::vector<Adapter>()).warnings({{"NCCL_IB_HCA", "mlx5_0"}}),
             containsText("mlx5_0 (missing); this host's active RDMA ports are: none"));
  CHECK_THAT(GpuNode({{.name = "mlx5_0"}, {.name = "mlx5_10"}}).warnings({{"NCCL_IB_HCA", "mlx5_0,mlx5_1"}}),
             containsText("used: mlx5_1 (missing);"));
}

TEST_CASE("a named interface that is missing or down draws a warning", "[devices]") {
  GpuNode node;
  oob::Interface down = interfaceAt("eth1", "198.51.100.1");
  down.running = false;
  node.add(down);
  node.write("class/net/eth2/speed", "-1");
  node.write("class/net/ib0/speed", "-1");
  node.add(interfaceAt("ib0.8001", "203.0.113.1"));
  const char* const disabled = GENERATE("0", "1");
  const auto warnings = [&](const char* list) {
    return node.warnings({{"NCCL_SOCKET_IFNAME", list}, {"NCCL_IB_DISABLE", disabled}});
  };
  for (const char* list : {"", "eth", "=eth0", "^eth1,docker", "ib0"}) CHECK(warnings(list).empty());
  CHECK_THAT(warnings("eth0,eth1,eth2,eth3"), containsText("eth1 (down") && containsText("eth2 (down") &&
                                                  containsText("eth3 (missing)") && !containsText("eth0 ("));

  node.add(interfaceAt("enp129s0", "fe80::1"));
  CHECK(warnings("enp1").empty());
  CHECK_THAT(node.warnings({{"NCCL_SOCKET_IFNAME", "eth0,enp129s0"}, {"NCCL_SOCKET_FAMILY", "AF_INET"}}),
             containsText("enp129s0 (down, or without an address)"));
}

TEST_CASE("NCCL_NET_UCX_REQUIRE fails what would fall back", "[devices]") {
  GpuNode node;
  const auto requiring = [](const char* list, Environment others = {}) {
    others["NCCL_NET_UCX_REQUIRE"] = list;
    return others;
  };
  for (const char* list : {"rdma", " 'GPUDirect , RDMA'\r", "rdma gpudirect", "none"})
    CHECK(node.choose(requiring(list)).size() == 2);
  CHECK_THAT(node.failure(requiring("rdma", {{"UCX_TLS", "tcp"}})),
             containsText("asks for rdma") && containsText("mlx5_1:1 (ruled out by UCX_TLS=tcp)"));
  CHECK_THAT(node.failure(requiring("gpudirect", {{"NCCL_IB_DISABLE", "1"}})),
             containsText("asks for gpudirect") && containsText("NCCL_IB_DISABLE"));
  CHECK_THAT(GpuNode(std::vector<Adapter>()).failure(requiring("rdma")), containsText("this host has none"));
  node.peerMemory = false;
  CHECK(node.choose(requiring("rdma")).size() == 2);
  CHECK_THAT(node.failure(requiring("rdma,gpudirect")),
             containsText("it is off on mlx5_0:1,mlx5_1:1 (UCX finds no peer memory module"));
}

TEST_CASE("EFA and Slingshot draw one warning, which says what the job gets", "[devices]") {
  GpuNode node(std::vector<Adapter>{});
  Adapter efa{.name = "rdmap16s27", .pci = "0000:10:1b.0", .linkLayer = "Unknown"};
  std::string expected;
  SECTION("EFA") {
    efa.transports = GENERATE(std::vector<std::string>{"srd", "ud_verbs"}, std::vector<std::string>{});
    node.add(efa);
    node.write("class/infiniband/rdmap16s27/device/vendor", "0x1d0f");
    expected = efa.transports.empty() ? "EFA, but this plugin can use it only through TCP"
                                      : "only through datagrams (UD)";
  }
  SECTION("Slingshot") {
    node.write("class/cxi/cxi0/dev", "234:0");
    expected = "Slingshot, but this plugin can use it only through TCP";
  }
  const std::string warnings = node.warnings({});
  CHECK_THAT(warnings, containsText(expected) && containsText("aws-ofi-nccl"));
  CHECK(std::ranges::count(warnings, '\n') == 1);
  CHECK(node.warnings({{"NCCL_IB_DISABLE", "1"}}).empty());
}

}  // namespace nccl_ucx::test
