#include "net/device_table.h"

#include "base/text.h"
#include "support/catch.h"
#include "unit/helpers.h"
#include "unit/made_up_machine.h"

namespace nccl_ucx::test {
namespace {

// Two cards of two ports each. The last port is RoCE if asked.
net::DeviceTable tableOfFourPorts(const Environment& environment, const char* lastLinkLayer = "InfiniBand") {
  MadeUpMachine machine;
  machine.peerMemory = true;
  for (int i = 0; i < 4; ++i) {
    machine.add(Adapter{.name = formatted("mlx5_%d", i),
                        .pci = formatted("0000:3%d:00.%d", i / 2, i % 2),
                        .linkLayer = i == 3 ? lastLinkLayer : "InfiniBand"});
  }
  return {machine.choose(environment), parseSettings(environment), {}};
}

ncclNetProperties_v12_t fusedProperties(net::DeviceTable& table, const std::vector<int>& devices) {
  return table.properties(table.fuse(devices));
}

}  // namespace

TEST_CASE("InfiniBand is not fused with Ethernet", "[fusion]") {
  const net::DeviceTable table = tableOfFourPorts({}, "Ethernet");
  const LogTap tap;
  CHECK(table.mayFuse(std::vector{0, 1}));
  CHECK(tap.warnings.empty());
  CHECK_FALSE(table.mayFuse(std::vector{2, 3}));
  CHECK_THAT(tap.warnings, containsText("cannot fuse mlx5_2:1 with mlx5_3:1"));
}

TEST_CASE("NCCL_IB_MERGE_NICS=0 allows only devices of one port, and draws no warning", "[fusion]") {
  const net::DeviceTable table = tableOfFourPorts({{"NCCL_IB_MERGE_NICS", "0"}});
  const LogTap tap;
  CHECK(table.mayFuse(std::vector{1}));
  CHECK_FALSE(table.mayFuse(std::vector{0, 1}));
  CHECK(tap.warnings.empty());
}

TEST_CASE("rails and planes reach NCCL", "[fusion]") {
  Environment environment{{"NCCL_IB_HCA", "mlx5_0:1:0:7,mlx5_1::0:5,mlx5_2:1:1:5,mlx5_3:1:1:7"}};
  net::DeviceTable table = tableOfFourPorts(environment);
  CHECK((table.properties(1).railId == 0 && table.properties(1).planeId == 5));
  CHECK((table.properties(3).railId == 1 && table.properties(3).planeId == 7));

  const ncclNetProperties_v12_t first = fusedProperties(table, {0, 1});
  const ncclNetProperties_v12_t second = fusedProperties(table, {2, 3});
  const ncclNetProperties_v12_t across = fusedProperties(table, {1, 2});
  CHECK((first.railId == 0 && second.railId == 1 && across.railId == NCCL_NET_ID_UNDEF));
  CHECK(first.planeId == 0x4006);
  CHECK(second.planeId == first.planeId);
  CHECK(across.planeId == 0x4004);
  // Both have plane 5 first, so their ports pair up within the planes.
  CHECK(first.name == std::string("mlx5_1+mlx5_0"));
  CHECK(second.name == std::string("mlx5_2+mlx5_3"));

  environment["NCCL_IB_SORT_MERGE_NICS"] = "0";
  net::DeviceTable unsorted = tableOfFourPorts(environment);
  CHECK(fusedProperties(unsorted, {0, 1}).name == std::string("mlx5_0+mlx5_1"));
}

TEST_CASE("without rails and planes, no device has one", "[fusion]") {
  net::DeviceTable table = tableOfFourPorts({{"NCCL_IB_HCA", GENERATE("", "mlx5", "^mlx5_3:1:2:2")}});
  const std::vector devices{table.properties(0), fusedProperties(table, {0, 1})};
  for (const ncclNetProperties_v12_t& properties : devices)
    CHECK((properties.railId == NCCL_NET_ID_UNDEF && properties.planeId == NCCL_NET_ID_UNDEF));
}

}  // namespace nccl_ucx::test
