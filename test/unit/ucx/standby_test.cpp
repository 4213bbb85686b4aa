#include "ucx/device/standby.h"

#include "support/catch.h"

namespace nccl_ucx::test {
namespace {

ucx::Device portAt(const std::string& pciPath) {
  ucx::Device port;
  port.name = port.pciPath = pciPath;
  port.rdma = true;
  port.transport = "rc_mlx5";
  port.gpu = ucx::GpuAccess::PeerMemory;
  return port;
}

}  // namespace

TEST_CASE("a standby is the nearest port that can carry the same memory", "[failover]") {
  std::vector ports{portAt("/pci0/a/x/0"), portAt("/pci1/b/y/1"), portAt("/pci0/a/x/2"),
                    portAt("/pci0/a/z/3")};
  CHECK(ucx::standbyFor(ports, 0) == 2);
  ports[2].gpu = ucx::GpuAccess::None;
  CHECK(ucx::standbyFor(ports, 0) == 3);
  ports[3].roce = true;
  CHECK(ucx::standbyFor(ports, 0) == 1);
  ports[0].transport = ports[1].transport = "dc_mlx5";
  CHECK(!ucx::standbyFor(ports, 0));
}

TEST_CASE("ports that are equally near stand by for each other in pairs", "[failover]") {
  const std::vector ports{portAt("/pci0"), portAt("/pci1"), portAt("/pci2"), portAt("/pci3")};
  for (const int port : {0, 1, 2, 3}) CHECK(ucx::standbyFor(ports, port) == (port ^ 1));
}

}  // namespace nccl_ucx::test
