#include "base/settings.h"

#include <cstdlib>

#include "base/protocols.h"
#include "base/text.h"
#include "support/catch.h"
#include "unit/helpers.h"

namespace nccl_ucx::test {
namespace {

using namespace std::chrono_literals;
using Pair = std::pair<std::string, std::string>;

std::string refusalOf(const Environment& environment) {
  return refusal(Status::InvalidUsage, [&] { parseSettings(environment); });
}

std::string declined(const Environment& environment) {
  return refusal(Status::InvalidUsage, [&] { declineIfUnwanted(environment); });
}

}  // namespace

TEST_CASE("unset and empty settings take their defaults", "[settings]") {
  const LogTap tap;
  const Settings settings = parseSettings({{"NCCL_NET_UCX_FLOWS", " "}, {"NCCL_IB_SL", ""}});
  CHECK(settings.gpuMemory == GpuMemory::Auto);
  CHECK(settings.peerTimeoutOn(/*isTcp=*/true) == 5min);
  CHECK(settings.peerTimeoutOn(/*isTcp=*/false) == 30s);
  CHECK(settings.stallWarning == 300s);
  CHECK(settings.trace.empty());
  CHECK(settings.flows == 4);
  CHECK(settings.compression == Compression::Auto);
  CHECK(settings.eagerWindow == 8 << 20);
  CHECK(settings.ibServiceLevel == -1);
  CHECK(tap.warnings.empty());
  CHECK_THAT(tap.notes, containsText("setting NCCL_NET_UCX_FLOWS=4 (default)\n"));
  CHECK_THAT(tap.notes, !containsText("NCCL_IB_SL"));
}

TEST_CASE("settings read the same however they are typed", "[settings][property]") {
  Dice dice(1);
  for (int i = 0; i < 100; ++i) {
    const Environment environment{
        {"NCCL_NET_UCX_GPU_MEMORY", dice.sloppy("off")},
        {"NCCL_NET_UCX_PEER_TIMEOUT", dice.sloppy(dice.pick({"120", "120s", "2 min", "2m", "120 seconds"}))},
        {"NCCL_NET_UCX_STALL_WARNING", dice.sloppy(dice.pick({"0", "0s"}))},
        {"NCCL_NET_UCX_FLOWS", dice.sloppy("16")},
        {"NCCL_NET_UCX_COMPRESSION", dice.sloppy(dice.pick({"off", "0", "no", "false"}))},
        {"NCCL_NET_UCX_FAILOVER", dice.sloppy(dice.pick({"on", "1", "yes", "true"}))},
        {"NCCL_NET_UCX_ON_PEER_LOSS", dice.sloppy("wait")},
        {"NCCL_NET_UCX_EAGER_WINDOW", dice.sloppy(dice.pick({"65536", "64K", "64 KiB", "64kB"}))},
        {"NCCL_SOCKET_FAMILY", dice.sloppy("AF_INET6")},
        {"NCCL_IB_DISABLE", dice.sloppy(dice.pick({"1", "true", "yes"}))},
        {"NCCL_IB_TC", dice.sloppy(dice.pick({"106", "0x6a"}))},
    };
    const Settings settings = parseSettings(environment);
    REQUIRE(settings.gpuMemory == GpuMemory::Off);
    REQUIRE(settings.peerTimeout == 120s);
    REQUIRE(settings.stallWarning == 0s);
    REQUIRE(settings.flows == 16);
    REQUIRE(settings.compression == Compression::Off);
    REQUIRE(settings.failover);
    REQUIRE(settings.onPeerLoss == OnPeerLoss::Wait);
    REQUIRE(settings.eagerWindow == 65536);
    REQUIRE(settings.socketFamily == SocketFamily::Ipv6);
    REQUIRE(settings.ibDisabled);
    REQUIRE(settings.ibTrafficClass == 106);
  }
}

TEST_CASE("NCCL's own variable turns failover on, unless ours is set", "[settings]") {
  const LogTap tap;
  const Pair ofNccl{"NCCL_IB_RESILIENCY_PORT_FAILOVER", "1"};
  CHECK(!parseSettings({}).failover);
  CHECK(parseSettings({ofNccl}).failover);
  CHECK(!parseSettings({ofNccl, {"NCCL_NET_UCX_FAILOVER", "off"}}).failover);
}

TEST_CASE("a file name keeps its case and inner spaces", "[settings]") {
  const LogTap tap;
  CHECK(parseSettings({{"NCCL_NET_UCX_TRACE", "\"My Job/%h.json\"\r"}}).trace == "My Job/%h.json");
  CHECK_THAT(tap.notes, containsText("setting NCCL_NET_UCX_TRACE=My Job/%h.json (environment)"));
}

TEST_CASE("a bad value is refused with the accepted form", "[settings]") {
  CHECK(refusalOf({{"NCCL_NET_UCX_GPU_MEMORY", "fast"}}) ==
        "NCCL_NET_UCX_GPU_MEMORY=fast is not valid: use auto, off or staged");
  const Pair bad =
      GENERATE(Pair("NCCL_NET_UCX_PEER_TIMEOUT", "1"), Pair("NCCL_NET_UCX_PEER_TIMEOUT", "25h"),
               Pair("NCCL_NET_UCX_STALL_WARNING", "-1"), Pair("NCCL_NET_UCX_FLOWS", "0"),
               Pair("NCCL_NET_UCX_FLOWS", "17"), Pair("NCCL_NET_UCX_FLOWS", "4294967300"),
               Pair("NCCL_NET_UCX_EAGER_WINDOW", "65535"), Pair("NCCL_NET_UCX_EAGER_WINDOW", "1025M"),
               Pair("NCCL_NET_UCX_REQUIRE", "rdma,sharp"));
  CHECK_THAT(refusalOf({bad}), containsText(bad.first + "=" + bad.second + " is not valid: use "));
}

TEST_CASE("a very long value does not crowd out the cure", "[settings]") {
  CHECK(refusalOf({{"NCCL_NET_UCX_FLOWS", std::string(100000, 'x')}}).size() < 200);
}

TEST_CASE("any text is refused or gives values within the limits", "[settings][property]") {
  Dice dice(2);
  for (int i = 0; i < 3000; ++i) {
    const char* name =
        dice.pick({"NCCL_NET_UCX_FLOWS", "NCCL_NET_UCX_EAGER_WINDOW", "NCCL_NET_UCX_PEER_TIMEOUT"});
    const Environment environment{{name, dice.text("0123456789.-+eExkMGsh \"", 6)}};
    CAPTURE(name, environment.begin()->second);
    if (refusalOf(environment).starts_with(name)) continue;
    const Settings settings = parseSettings(environment);
    REQUIRE((settings.flows >= 1 && settings.flows <= 16));
    REQUIRE((settings.eagerWindow >= 1 << 16 && settings.eagerWindow <= 1 << 30));
    REQUIRE((settings.peerTimeoutOn(true) >= 2s && settings.peerTimeoutOn(true) <= 24h));
  }
}

TEST_CASE("a misspelt name draws a warning with the nearest", "[settings]") {
  const Pair slip = GENERATE(Pair("NCCL_NET_UCX_FLOW", "FLOWS"), Pair("NCCL_NET_UCX_TIMEOUT", "PEER_TIMEOUT"),
                             Pair("NCCL_NET_UCX_GPU_MEM", "GPU_MEMORY"), Pair("nccl_net_ucx_flows", "FLOWS"),
                             Pair("NCCL_UCX_TRACE", "TRACE"), Pair("NCCL_NET_UXC_TRACE", "TRACE"));
  const LogTap tap;
  parseSettings({{slip.first, "1"}});
  CHECK(tap.warnings ==
        "NET/UCX: " + slip.first + " is not a setting; did you mean NCCL_NET_UCX_" + slip.second + "?\n");
}

TEST_CASE("the variables of NCCL and UCX are not taken for slips", "[settings]") {
  const LogTap tap;
  parseSettings({{"NCCL_NET", "UCX"},
                 {"NCCL_NET_PLUGIN", "ucx"},
                 {"NCCL_UCX_TLS", "rc"},
                 {"UCX_PATH", "/opt"},
                 {"NCCL_NET_GDR_READ", "1"},
                 {"NCCL_IB_QPS_PER_CONNECTION", "4"},
                 {"NCCL_COLLNET_ENABLE", "0"}});
  CHECK(tap.warnings.empty());
}

TEST_CASE("asking for what the plugin lacks draws a warning", "[settings]") {
  const LogTap tap;
  parseSettings({{"NCCL_COLLNET_ENABLE", "1"}});
  CHECK_THAT(tap.warnings, containsText("SHARP"));
}

TEST_CASE("staging needs LL128 off", "[settings]") {
  Environment environment{{"NCCL_NET_UCX_GPU_MEMORY", "staged"}};
  CHECK_THAT(refusalOf(environment), containsText("NCCL_PROTO=^LL128"));
  environment["NCCL_PROTO"] = "^LL128";
  CHECK(parseSettings(environment).gpuMemory == GpuMemory::Staged);
}

TEST_CASE("NCCL_PROTO is read as NCCL reads it", "[settings]") {
  for (const char* safe : {"^LL128", "^ll,ll128", "Simple", "LL,simple", "^LL128;allreduce:Simple", "Simple;",
                           "LL128;broadcast:LL;reduce:LL;allgather:LL;reducescatter:LL;allreduce:^LL128"}) {
    CAPTURE(safe);
    CHECK(excludesProtocol({{"NCCL_PROTO", safe}}, "LL128"));
  }
  for (const char* unsafe :
       {"", "LL128", "^LL", "^", "allreduce:^LL128", "^LL128;allreduce:^LL", "^LL128;allgather:LL128",
        "^ LL128", "\"^LL128\"", "^LL128\r", "allreduce:LL;Simple", "Simple;gather:LL", ":", ";"}) {
    CAPTURE(unsafe);
    CHECK_FALSE(excludesProtocol({{"NCCL_PROTO", unsafe}}, "LL128"));
  }
}

TEST_CASE("the switches of NVIDIA's plugin are obeyed", "[settings]") {
  for (const char* name : {"NCCL_UCX_DISABLE", "NCCL_UCX_RMA_DISABLE"}) {
    CHECK_THAT(declined({{name, "1"}, {"NCCL_NET", "UCX"}}), containsText(name));
    CHECK_NOTHROW(declineIfUnwanted({{name, "0"}}));
  }
  for (const Pair& off : {Pair("NCCL_IBEXT_DISABLE", "1"), Pair("NCCL_PLUGIN_P2P", "IB")}) {
    CHECK_THAT(declined({off}), containsText(off.first));
    CHECK_THAT(declined({off, {"NCCL_NET", "IB"}}), containsText(off.first));
    CHECK_NOTHROW(declineIfUnwanted({off, {"NCCL_NET", "ucx"}}));
  }
  for (const char* backEnd : {"ucx", "UCX", "ucx_rma", "ucx_uct", "ucx_uct_read"}) {
    CHECK_NOTHROW(declineIfUnwanted({{"NCCL_PLUGIN_P2P", backEnd}}));
  }
}

TEST_CASE("the network answers to the names of NVIDIA's UCX back ends", "[settings]") {
  const Pair asked = GENERATE(Pair("ucx", "UCX"), Pair("ucx-rma", "UCX-RMA"), Pair("UCX-UCT", "UCX-UCT"),
                              Pair("UCX-UCT-RD", "UCX-UCT-RD"), Pair("Socket", "UCX"));
  setenv("NCCL_NET", asked.first.c_str(), 1);
  CHECK(networkName() == asked.second);
  CHECK(valueOf(processEnvironment(), "NCCL_NET") == asked.first);
  unsetenv("NCCL_NET");
  CHECK(networkName() == std::string("UCX"));
}

}  // namespace nccl_ucx::test
