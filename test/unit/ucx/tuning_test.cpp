#include "ucx/config/tuning.h"

#include "base/text.h"
#include "support/catch.h"
#include "ucx/config/tuning_table.h"
#include "ucx/config/variables.h"
#include "unit/helpers.h"

namespace nccl_ucx::test {
namespace {

using ucx::GpuAccess;
using ucx::Tuning;

constexpr const char* kUnset = "(unset)";

ucx::Device tcpDevice(GpuAccess gpu = GpuAccess::None) {
  ucx::Device device;
  device.name = "eth0";
  device.transport = "tcp";
  device.gpu = gpu;
  return device;
}

ucx::Device rdmaDevice(GpuAccess gpu = GpuAccess::None) {
  ucx::Device device = tcpDevice(gpu);
  device.name = "mlx5_0:1";
  device.transport = "rc_mlx5";
  device.rdma = device.canPut = device.roce = true;
  return device;
}

Tuning tuned(const ucx::Device& device, const Environment& environment = {}, int trafficClass = -1,
             unsigned version = 22) {
  return ucx::tune(version, device, parseSettings(environment), environment, trafficClass);
}

// What UCX ends up with for a key, as far as the tuning decides it.
std::string valueIn(const Tuning& tuning, std::string_view key) {
  std::string value = kUnset;
  for (const Tuning::Entry& entry : tuning.entries) {
    if (ucx::refines(key, entry.key)) value = entry.value;
  }
  return value;
}

}  // namespace

TEST_CASE("the user's setting beats a default, under any of its names", "[tuning]") {
  CHECK(valueIn(tuned(rdmaDevice()), "RC_MLX5_SEG_SIZE") == "448");
  CHECK(valueIn(tuned(rdmaDevice(), {{"UCX_IB_SEG_SIZE", "2K"}}), "RC_MLX5_SEG_SIZE") == kUnset);
  CHECK(valueIn(tuned(rdmaDevice(), {{"UCX_RC_MLX5_SEG_SIZE", "2K"}}), "RC_MLX5_SEG_SIZE") == kUnset);
  CHECK(valueIn(tuned(rdmaDevice(), {{"NCCL_UCX_IB_SEG_SIZE", " '2K'\r"}}), "RC_MLX5_SEG_SIZE") == "2K");
  CHECK(valueIn(tuned(rdmaDevice(), {{"UCX_RC_TIMEOUT", "2s"}}), "UD_MLX5_TIMEOUT") != kUnset);
}

TEST_CASE("RC goes on trying for as long as the peer timeout", "[tuning]") {
  for (const int seconds : {2, 30, 35, 120, 24 * 3600}) {
    const Tuning tuning = tuned(rdmaDevice(), {{"NCCL_NET_UCX_PEER_TIMEOUT", std::to_string(seconds)}});
    const double tries = 8 * std::stod(valueIn(tuning, "RC_TIMEOUT")) / 1e9;
    CHECK((tries >= seconds && tries < std::max(35, 2 * seconds)));
  }
}

TEST_CASE("no mix of user settings undoes a required value", "[tuning][property]") {
  Dice dice(1);
  for (int i = 0; i < 300; ++i) {
    const GpuAccess gpu =
        dice.pick({GpuAccess::None, GpuAccess::PeerMemory, GpuAccess::DmaBuf, GpuAccess::Staged});
    const ucx::Device device = gpu == GpuAccess::None && dice.flip() ? tcpDevice() : rdmaDevice(gpu);
    const auto version = static_cast<unsigned>(13 + dice.below(10));
    std::vector<std::string> keys{"RC_MLX5_TX_INLINE_RESP"};
    for (const ucx::TuningRule& rule : ucx::kRequiredRules) keys.emplace_back(rule.key);
    Environment environment;
    for (const std::string& key : keys) {
      if (dice.flip()) environment[dice.pick({"UCX_", "NCCL_UCX_"}) + key] = "users";
    }
    const Tuning plain = tuned(device, {}, -1, version);
    const Tuning contested = tuned(device, environment, -1, version);
    for (const auto& [name, value] : environment) {
      const std::string key = name.substr(name.find("UCX_") + 4);
      if (valueIn(plain, key) == kUnset) continue;
      CAPTURE(i, name);
      REQUIRE(valueIn(contested, key) == valueIn(plain, key));
      REQUIRE(contested.ignored.contains(name));
    }
  }
}

TEST_CASE("a script written for NVIDIA's plugin is accepted, and told what has no effect", "[tuning]") {
  const Tuning tuning = tuned(rdmaDevice(GpuAccess::PeerMemory), {{"NCCL_UCX_TLS", "rc_x,cuda_copy,cuda_ipc"},
                                                                  {"NCCL_UCX_RNDV_THRESH", "0"},
                                                                  {"NCCL_UCX_RNDV_SCHEME", "get_zcopy"},
                                                                  {"NCCL_UCX_ZCOPY_THRESH", "1"},
                                                                  {"NCCL_UCX_CUDA_DISABLE", "1"},
                                                                  {"NCCL_UCX_DISABLE", "0"},
                                                                  {"UCX_MEMTYPE_CACHE", "n"},
                                                                  {"NCCL_UCX_TCP_SNDBUF", "1M"},
                                                                  {"NCCL_UCX_FLOWS", "2"}});
  std::vector<std::string> ignored;
  for (const auto& [name, why] : tuning.ignored) ignored.push_back(name);
  CHECK(joined(ignored) ==
        "NCCL_UCX_CUDA_DISABLE,NCCL_UCX_RNDV_SCHEME,NCCL_UCX_RNDV_THRESH,NCCL_UCX_TCP_SNDBUF,NCCL_UCX_ZCOPY_"
        "THRESH");
  for (const char* key : {"CUDA_DISABLE", "DISABLE", "TCP_SNDBUF", "FLOWS"})
    CHECK(valueIn(tuning, key) == kUnset);
}

TEST_CASE("a receive segment always holds a sent one", "[tuning][property]") {
  Dice dice(2);
  for (int i = 0; i < 200; ++i) {
    Environment environment;
    const size_t send = 4 + dice.below(1024);
    if (dice.flip()) environment["UCX_TCP_TX_SEG_SIZE"] = std::to_string(send) + "k";
    if (dice.flip()) environment["NCCL_UCX_TCP_RX_SEG_SIZE"] = std::to_string(4 + dice.below(1024)) + "K";
    const Tuning tuning = tuned(tcpDevice(), environment);
    const size_t sent = std::stoul(valueIn(tuning, "TCP_TX_SEG_SIZE"));
    REQUIRE(sent <= std::stoul(valueIn(tuning, "TCP_RX_SEG_SIZE")));
    REQUIRE(sent <= tuning.receiveSegment);
    if (environment.contains("UCX_TCP_TX_SEG_SIZE")) REQUIRE(sent == send * 1024);
  }
  const Tuning small = tuned(tcpDevice(), {{"UCX_TCP_TX_SEG_SIZE", "1K"}});
  CHECK(valueIn(small, "TCP_TX_SEG_SIZE") == "4096");
  CHECK(small.ignored.contains("UCX_TCP_TX_SEG_SIZE"));
  for (const char* size : {"big", "-"}) {
    CHECK_THAT(refusal(Status::InvalidUsage,
                       [&] {
                         tuned(tcpDevice(), {{"UCX_TCP_TX_SEG_SIZE", size}});
                       }),
               containsText("UCX_TCP_TX_SEG_SIZE=") && containsText("from 4K to 64M"));
  }
}

TEST_CASE("NCCL's InfiniBand settings are translated", "[tuning]") {
  ucx::Device device = rdmaDevice();
  device.partitionKey = 0x12;
  device.gidIndex = 3;
  Environment environment{
      {"NCCL_IB_TIMEOUT", "20"}, {"NCCL_IB_RETRY_CNT", "13"}, {"NCCL_IB_PCI_RELAXED_ORDERING", "1"}};
  const Tuning tuning = tuned(device, environment);
  CHECK(valueIn(tuning, "IB_GID_INDEX") == "3");
  CHECK(valueIn(tuning, "IB_PKEY") == "0x12");
  CHECK(valueIn(tuning, "RC_TIMEOUT") == "4294967296ns");
  CHECK(valueIn(tuning, "RC_RETRY_COUNT") == "7");
  CHECK(valueIn(tuning, "IB_PCI_RELAXED_ORDERING") == "yes");
  CHECK(valueIn(tuned(device, {{"NCCL_IB_TIMEOUT", "0"}}), "RC_TIMEOUT") ==
        valueIn(tuned(device, {{"NCCL_IB_TIMEOUT", "200"}}), "RC_TIMEOUT"));
  CHECK(valueIn(tuned(tcpDevice(), environment), "RC_TIMEOUT") == kUnset);
}

TEST_CASE("a traffic class yields to NCCL's variables, and beats those that MPI reads", "[tuning]") {
  const auto levelAndClass = [](const Environment& environment, int trafficClass) {
    const Tuning tuning = tuned(rdmaDevice(), environment, trafficClass);
    return valueIn(tuning, "IB_SL") + " " + valueIn(tuning, "IB_TRAFFIC_CLASS");
  };
  CHECK(levelAndClass({}, -1) == "(unset) (unset)");
  CHECK(levelAndClass({{"UCX_IB_SL", "1"}}, 5) == "5 5");
  CHECK(levelAndClass({{"NCCL_IB_SL", "2"}}, 5) == "2 5");
  CHECK(levelAndClass({{"NCCL_IB_TC", "106"}, {"NCCL_IB_SL", "-1"}}, 0) == "0 106");
  CHECK(levelAndClass({{"NCCL_IB_SL", "2"}, {"NCCL_UCX_IB_SL", "3"}}, 5) == "3 5");
  CHECK(levelAndClass({}, 160) == "(unset) 160");
  CHECK(levelAndClass({}, 256 + 160) == "(unset) 160");
}

TEST_CASE("NCCL's socket buffer sizes are translated", "[tuning]") {
  const Tuning tuning = tuned(tcpDevice(), {{"NCCL_SOCKET_SNDBUF", "4194304"}, {"NCCL_SOCKET_RCVBUF", "-1"}});
  CHECK(valueIn(tuning, "TCP_SNDBUF") == "4194304");
  CHECK(valueIn(tuning, "TCP_RCVBUF") == kUnset);
  CHECK(valueIn(tuned(tcpDevice(), {{"NCCL_SOCKET_RCVBUF", "262144"}}), "TCP_RCVBUF") == "262144");
}

TEST_CASE("UCX uses Data Direct only where NCCL has been told so", "[tuning]") {
  ucx::Device device = rdmaDevice(GpuAccess::DmaBuf);
  CHECK(valueIn(tuned(device), "IB_DIRECT_NIC") == "n");
  device.usesDataDirect = true;
  CHECK(valueIn(tuned(device), "IB_DIRECT_NIC") == "y");
}

TEST_CASE("under RCCL, PCIe ordering is strict unless the user relaxes it", "[tuning]") {
  ucx::Device device = rdmaDevice(GpuAccess::PeerMemory);
  device.gpuVendor = gpu::Vendor::Amd;
  const unsigned version = GENERATE(13, 22);
  const auto ordering = [&](const Environment& environment) {
    return valueIn(tuned(device, environment, -1, version), "IB_PCI_RELAXED_ORDERING");
  };
  CHECK(ordering({}) == "no");
  CHECK(ordering({{"NCCL_IB_PCI_RELAXED_ORDERING", "2"}}) == "no");
  CHECK(ordering({{"NCCL_IB_PCI_RELAXED_ORDERING", "1"}}) == "yes");
  CHECK(ordering({{"UCX_IB_PCI_RELAXED_ORDERING", "on"}}) == "no");
  CHECK(ordering({{"UCX_IB_PCI_RELAXED_ORDERING", "auto"}, {"NCCL_IB_PCI_RELAXED_ORDERING", "2"}}) == "no");
  CHECK(ordering({{"NCCL_UCX_IB_PCI_RELAXED_ORDERING", "on"}}) == "on");
}

TEST_CASE("each UCX gets only the keys it has, in its own spelling", "[tuning]") {
  CHECK(valueIn(tuned(rdmaDevice(), {}, -1, 14), "IB_PCI_RELAXED_ORDERING") == "yes");
  CHECK(valueIn(tuned(rdmaDevice(), {}, -1, 15), "IB_PCI_RELAXED_ORDERING") == "try");
  CHECK(valueIn(tuned(tcpDevice(), {}, -1, 21), "TCP_USER_TIMEOUT") == kUnset);
  CHECK(valueIn(tuned(rdmaDevice(), {}, -1, 18), "UD_ETH_DGID_CHECK") == "n");
  CHECK(valueIn(tuned(rdmaDevice(), {}, -1, 16), "IB_REG_METHODS") == kUnset);
  CHECK(ucx::spelledFor(17, "TCP_TX_SEG_SIZE") == "TCP_TX_SEG_SIZE");
  CHECK(ucx::spelledFor(16, "TCP_TX_SEG_SIZE") == "TX_SEG_SIZE");
  CHECK(ucx::spelledFor(13, "IB_GID_INDEX") == "GID_INDEX");
  CHECK(ucx::spelledFor(13, "IB_SEG_SIZE") == "IB_SEG_SIZE");
  CHECK(ucx::spelledFor(13, "RC_MLX5_TM_ENABLE") == "RC_TM_ENABLE");
  CHECK(ucx::spelledFor(13, "UD_VERBS_TIMEOUT") == "UD_TIMEOUT");
}

}  // namespace nccl_ucx::test
