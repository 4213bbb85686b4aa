// What NCCL finds before it connects: the library, its tables, its devices and its settings.
#include <iterator>
#include <set>
#include <sstream>

#include "support/harness.h"

namespace nccl_ucx::test {
namespace {

std::set<std::string> wordsPrintedBy(const std::string& command) {
  setVariables({{"LIBRARY", pluginPath()}, {"LC_ALL", "C"}});
  std::istringstream text(runShell(command));
  return {std::istream_iterator<std::string>(text), {}};
}

std::vector<std::string> deviceNames(const Net& net) {
  std::vector<std::string> names(net.deviceCount());
  for (int device = 0; device < std::ssize(names); ++device) names[device] = net.properties(device).name;
  return names;
}

void expectSaneProperties(const ncclNetProperties_v12_t& properties, int device, int table) {
  EXPECT_LE(std::string(properties.name).size(), 254U);
  EXPECT(properties.pciPath == nullptr || std::string(properties.pciPath).starts_with("/sys/devices/"));
  EXPECT_EQ(properties.ptrSupport & ~NCCL_PTR_CUDA, NCCL_PTR_HOST);
  EXPECT(properties.regIsGlobal == 0 || (table > 8 && properties.regIsGlobal == 1));
  EXPECT_EQ(properties.forceFlush, 0);
  EXPECT_LE(1, properties.speed);
  EXPECT_LE(0, properties.port);
  EXPECT(properties.latency == 0 || (properties.latency > 0 && properties.latency < 1000));
  EXPECT_LE(2048, properties.maxComms);
  EXPECT_EQ(properties.maxRecvs, kMaxGroup);
  EXPECT_EQ(properties.netDeviceType, NCCL_NET_DEVICE_HOST);
  EXPECT_EQ(properties.netDeviceVersion, NCCL_NET_DEVICE_INVALID_VERSION);
  EXPECT_EQ(properties.vProps.ndevs, 1);
  EXPECT_EQ(properties.vProps.devs[0], device);
  EXPECT(properties.maxP2pBytes >= kGiB && properties.maxP2pBytes <= NCCL_MAX_NET_SIZE_BYTES);
  EXPECT(properties.maxCollBytes >= 1 && properties.maxCollBytes <= NCCL_MAX_NET_SIZE_BYTES);
  EXPECT_EQ(properties.maxMultiRequestSize, 1);
  EXPECT_EQ(properties.railId, NCCL_NET_ID_UNDEF);
  EXPECT_EQ(properties.planeId, NCCL_NET_ID_UNDEF);
}

}  // namespace

TEST_CASE("the library exports only its entry points and needs only UCX and the system's runtime") {
  runRanks(1, {}, [](Rank&) {
    std::set<std::string> exported{"ncclUcxObserveInit_v1"};
    for (int version = 5; version <= 12; ++version) exported.insert("ncclNetPlugin_v" + show(version));
    EXPECT_EQ(wordsPrintedBy(R"(nm -D --defined-only "$LIBRARY" | awk '{print $3}')"), exported);

    auto needed = wordsPrintedBy(R"(readelf -d "$LIBRARY" | sed -n 's/.*(NEEDED).*\[\(.*\)\.so.*/\1/p')");
    EXPECT(needed.erase("libucp") == 1);
    for (const char* name : {"libucs", "libuct", "libucm", "libc", "libm", "libdl", "librt", "libpthread",
                             "libstdc++", "libgcc_s", "ld-linux-x86-64", "ld-linux-aarch64"}) {
      needed.erase(name);
    }
    if (underSanitizer())
      std::erase_if(needed, [](const std::string& name) { return name.ends_with("san"); });
    EXPECT_EQ(needed, std::set<std::string>());

    EXPECT(wordsPrintedBy(R"(readelf -d "$LIBRARY")").contains("NODELETE"));
  });
}

TEST_CASE("every table is named UCX before init, and has each entry that NCCL calls unchecked") {
  runRanks(1, {}, [](Rank&) {
    constexpr int kRegMrDmaBuf = 8;
    constexpr int kIrecvConsumed = 18;
    constexpr int kFinalize = 20;
    for (const int version : tables()) {
      const auto plugin = loadPlugin(version);
      EXPECT_EQ(std::string(plugin->name()), "UCX");
      const auto* slots = static_cast<void* const*>(plugin->table());
      for (int slot = 0; slot < (version == 5 ? 16 : 17); ++slot) {
        EXPECT(slots[slot] != nullptr || (version > 5 && slot == kRegMrDmaBuf));
      }
      EXPECT(version < 7 || slots[kIrecvConsumed] == nullptr);  // it would be given stale requests
      EXPECT(version < 11 || slots[kFinalize] != nullptr);
    }
  });
}

TEST_CASE("a plain C program loads the plugin, and is not hurt by the exceptions inside it") {
  runRanks(1, {}, [](Rank&) {
    // A preloaded sanitizer looks for the C++ runtime only once, at the start.
    const std::string preload = variable("LD_PRELOAD");
    if (!preload.empty()) setVariables({{"LD_PRELOAD", preload + " libstdc++.so.6"}});
    EXPECT_EQ(runProgram({PLAIN_C_HOST, pluginPath()}), "UCX: init gave 0, and there are devices\n");
    setVariables({{"NCCL_NET_UCX_FLOWS", "many"}});
    EXPECT_EQ(runProgram({PLAIN_C_HOST, pluginPath()}), "UCX: init gave 5\n");
  });
}

TEST_CASE("init logs one line on what was loaded, and every property is set") {
  runNets(1, {.table = GENERATE(from_range(tables()))}, [](Rank& rank, Net& net) {
    const auto banners = logged(NCCL_LOG_INFO, {"NET/UCX: nccl-ucx " NCCL_UCX_VERSION " ("});
    EXPECT_EQ(banners.size(), 1U);
    EXPECT_EQ(banners[0].flags, NCCL_INIT | NCCL_NET);
    EXPECT(containsAll(banners[0].text, {"/libnccl-net", "), UCX 1.", "/libucp.so", "devices: "}));

    const std::vector<std::string> names = deviceNames(net);
    EXPECT_EQ(std::set(names.begin(), names.end()).size(), names.size());
    for (int device = 0; device < net.deviceCount(); ++device) {
      EXPECT(containsAll(banners[0].text, {names[device]}));
      expectSaneProperties(net.properties(device), device, rank.table());
    }

    // NCCL keeps these pointers, and may unload the plugin and start again.
    const char* firstName = net.properties(0).name;
    net.finalize();
    const Net again(rank);
    EXPECT_EQ(std::string(firstName), names[0]);
    EXPECT_EQ(deviceNames(again), names);
  });
}

// NCCL 2.29.7 to 2.30.7 hands our context to its own RMA transport, which takes it for its own.
TEST_CASE("a context is writable memory that starts with the traffic class, even after finalize") {
  runRanks(2, {.table = Plugin::kNewestVersion}, [](Rank& rank) {
    Net finalized(rank, 5);
    int* const stale = static_cast<int*>(finalized.context());
    finalized.finalize();
    Net net(rank, 7);
    int* const trafficClass = static_cast<int*>(net.context());
    EXPECT_EQ(*stale, 5);
    EXPECT_EQ(*trafficClass, 7);
    *stale = *trafficClass = 1 << 20;
    Duplex(net, rank.peer()).exchange(steadyPlan(2, 100));
  });
}

TEST_CASE("a bad setting fails init with the accepted form, and a later init can succeed") {
  runRanks(1, {.table = GENERATE(from_range(tables()))}, [](Rank& rank) {
    struct BadSetting {
      std::string name, value, accepted;
    };
    const auto plugin = loadPlugin(rank.table());
    for (const auto& [name, value, accepted] :
         {BadSetting{"NCCL_NET_UCX_ON_PEER_LOSS", "%s%n", "error or wait"},
          {"NCCL_NET_UCX_GPU_MEMORY", "always", "off or staged"},
          {"NCCL_NET_UCX_PEER_TIMEOUT", "-3", "a time"},
          {"NCCL_NET_UCX_STALL_WARNING", "soon", "a time"},
          {"NCCL_NET_UCX_FLOWS", "0", "from 1 to"},
          {"NCCL_NET_UCX_EAGER_WINDOW", "99999999999999999999", "a size"}}) {
      const std::string before = variable(name.c_str());
      setVariables({{name, value}});
      void* context = nullptr;
      EXPECT_EQ(plugin->init(&context, captureLine), ncclInvalidUsage);
      EXPECT(context == nullptr);
      rank.expectWarning({name, value, accepted});
      setVariables({{name, before}});
    }
    EXPECT_LE(1, Net(rank).deviceCount());
  });
}

TEST_CASE("settings work as people type them, and a misspelt name draws a warning") {
  const Variables typed{{"NCCL_NET_UCX_ON_PEER_LOSS", " Error\r"},
                        {"NCCL_NET_UCX_EAGER_WINDOW", "2 MiB"},
                        {"NCCL_NET_UCX_PEER_TIMEOUT", "45s "},
                        {"NCCL_NET_UCX_FLOW", "2"}};
  runNets(2, {.environment = typed}, [](Rank& rank, Net& net) {
    rank.expectWarning({"NCCL_NET_UCX_FLOW ", "NCCL_NET_UCX_FLOWS"});
    Duplex(net, rank.peer()).exchange(steadyPlan(2, 100));
  });
}

TEST_CASE("a job that still sets NCCL_NET_UCX_PATH runs, with a warning") {
  runRanks(2, {}, [](Rank& rank) {
    setVariables({{"NCCL_NET_UCX_PATH", rank.index() == 0 ? "tagged" : "direct"}});
    Net net(rank);
    rank.expectWarning({"NCCL_NET_UCX_PATH ignored", "unset it"});
    Duplex(net, rank.peer()).exchange(steadyPlan(2, 100));
  });
}

TEST_CASE("TCP devices are chosen with NCCL's grammar and default order", "[tcp][netns]") {
  struct Choice {
    std::string interfaces;  // each has an IPv4 address, but for those named v6*
    Variables environment;
    std::vector<std::string> chosen;
  };
  const std::vector<Choice> choices{
      {"docker0 eth0 ib0", {}, {"ib0"}},
      {"docker0 eth0 eno1", {}, {"eth0", "eno1"}},
      {"virbr0 docker0", {}, {"docker0"}},
      {"virbr0", {}, {"lo"}},
      {"eth1 eth10 ib0", {{"NCCL_SOCKET_IFNAME", "eth1"}}, {"eth1", "eth10"}},
      {"eth1 eth10 ib0", {{"NCCL_SOCKET_IFNAME", "=eth1,ib0"}}, {"eth1", "ib0"}},
      {"eth1 eth10 ib0", {{"NCCL_SOCKET_IFNAME", "^eth,lo"}}, {"ib0"}},
      {"eth1 eth10", {{"NCCL_SOCKET_IFNAME", "^=eth1,lo"}}, {"eth10"}},
      {"eth0 v6only", {{"NCCL_SOCKET_FAMILY", "AF_INET"}}, {"eth0"}},
  };
  runRanks(static_cast<int>(choices.size()), {}, [&](Rank& rank) {
    const Choice& choice = choices[rank.index()];
    isolate(rank);
    runShell("n=0; for name in " + choice.interfaces + R"(; do
      n=$((n + 1))
      ip link add $name type veth peer name far$n
      ip link set far$n addrgenmode none
      ip link set far$n up
      case $name in
        v6*) ip address add 2001:db8:$n::1/64 dev $name nodad ;;
        *) ip address add 203.0.113.$((16 * n + 1))/28 dev $name ;;
      esac
      ip link set $name up
      until grep -qx up /sys/class/net/$name/operstate; do sleep 0.02; done
    done)");
    setVariables({{"NCCL_SOCKET_IFNAME", ""}});
    setVariables(choice.environment);
    const Net net(rank);
    EXPECT_EQ(deviceNames(net), choice.chosen);
    const ncclNetProperties_v12_t first = net.properties(0);
    EXPECT_EQ(first.ptrSupport, NCCL_PTR_HOST);
    EXPECT(first.pciPath == nullptr);
    if (choice.chosen[0] != "lo") {
      EXPECT_EQ(first.speed, std::stoi(readFile("/sys/class/net/" + choice.chosen[0] + "/speed")));
    }
  });
}

TEST_CASE("an interface list that matches nothing fails init, with no fallback", "[tcp]") {
  runRanks(1, {.environment = {{"NCCL_SOCKET_IFNAME", "nosuch0"}}}, [](Rank& rank) {
    void* context = nullptr;
    EXPECT(loadPlugin(rank.table())->init(&context, captureLine) != ncclSuccess);
    rank.expectWarning({"NCCL_SOCKET_IFNAME", "nosuch0"});
  });
}

}  // namespace nccl_ucx::test
