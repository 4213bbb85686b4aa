#include "base/nccl_variables.h"

#include "base/text.h"
#include "support/catch.h"
#include "unit/helpers.h"

namespace nccl_ucx::test {

TEST_CASE("an odd value of NCCL's counts as it does in NCCL, and draws a warning", "[settings]") {
  struct Case {
    const char* name;
    const char* value;
    int Settings::*member;
    int used;
  };
  for (const Case& each : std::initializer_list<Case>{
           {"NCCL_IB_TIMEOUT", "1000", &Settings::ibTimeout, 0},
           {"NCCL_IB_TIMEOUT", "22s", &Settings::ibTimeout, 22},
           {"NCCL_IB_RETRY_CNT", "10000", &Settings::ibRetryCount, 255},
           {"NCCL_IB_SL", "19", &Settings::ibServiceLevel, 3},
           {"NCCL_IB_TC", "362", &Settings::ibTrafficClass, 106},
           {"NCCL_IB_GID_INDEX", "3,3", &Settings::ibGidIndex, 3},
           {"NCCL_IB_GID_INDEX", "auto", &Settings::ibGidIndex, 0},
           {"NCCL_IB_GID_INDEX", "-2", &Settings::ibGidIndex, -1},
           {"NCCL_IB_PCI_RELAXED_ORDERING", "3", &Settings::ibRelaxedOrdering, 0},
           {"NCCL_SOCKET_NTHREADS", "4294967298", &Settings::socketThreads, 16},
       }) {
    CAPTURE(each.name, each.value);
    const LogTap tap;
    CHECK(parseSettings({{each.name, each.value}}).*each.member == each.used);
    CHECK_THAT(tap.warnings, containsText(formatted("%s=%s should be ", each.name, each.value)) &&
                                 containsText(formatted("; it counts as %d\n", each.used)));
  }
  const LogTap tap;
  CHECK(parseSettings({{"NCCL_SOCKET_FAMILY", "IPv4"}}).socketFamily == SocketFamily::Any);
  CHECK(tap.warnings == "NET/UCX: NCCL_SOCKET_FAMILY=IPv4 should be AF_INET or AF_INET6; it is ignored\n");
  CHECK(parseSettings({{"NCCL_IB_DISABLE", "1;"}}).ibDisabled);
  CHECK_FALSE(parseSettings({{"NCCL_IB_DISABLE", "mlx5"}}).ibDisabled);
}

TEST_CASE("no value of NCCL's variables is an error, or leaves its range", "[settings][property]") {
  Dice dice(3);
  for (int i = 0; i < 300; ++i) {
    Environment environment;
    for (const NcclVariable& variable : ncclVariables())
      environment[std::string(variable.name)] = dice.text("0123456789-x/.: y", dice.pick({3, 24}));
    const Settings settings = parseSettings(environment);
    REQUIRE((settings.ibServiceLevel >= -1 && settings.ibServiceLevel <= 15));
    REQUIRE((settings.ibControlClass >= -1 && settings.ibControlClass <= 255));
    REQUIRE((settings.ibRelaxedOrdering >= -1 && settings.ibRelaxedOrdering <= 2));
    REQUIRE((settings.ibTimeout >= -1 && settings.ibTimeout <= 255));
  }
}

TEST_CASE("receives count as marked only if NCCL itself reads the variable so", "[settings]") {
  const auto marked = [](const char* value) {
    return parseSettings({{"NCCL_NET_OPTIONAL_RECV_COMPLETION", value}}).marksPolledBuffers;
  };
  for (const char* value : {"", "1", " 1\r", "2"}) CHECK(marked(value));
  for (const char* value : {"0", "true", "\"1\"", " "}) CHECK_FALSE(marked(value));
}

TEST_CASE("an address range that does not fit its family is ignored", "[settings]") {
  for (const char* range : {"10.0.0.0", "10.0.0.0/33", "10.0.0/8", "fd00::/8", "a00:0/8", "10.0.0.0/x"}) {
    CAPTURE(range);
    const LogTap tap;
    CHECK_FALSE(parseSettings({{"NCCL_IB_ADDR_RANGE", range}}).ibAddressRange);
    CHECK_THAT(tap.warnings, containsText("it is ignored"));
  }
}

TEST_CASE("each variable of NCCL's transports takes effect, or is listed with a reason", "[settings]") {
  // Those of NCCL 2.32.3.
  constexpr std::string_view kNames =
      "IB_ADAPTIVE_ROUTING IB_ADDR_FAMILY IB_ADDR_RANGE IB_AR_THRESHOLD IB_DATA_DIRECT IB_DEVICE_PCI_ORDER "
      "IB_DISABLE IB_ECE_ENABLE IB_EVENT_BASED_LB IB_EVENT_BASED_LB_REMOTE IB_FIFO_TC IB_GID_INDEX IB_HCA "
      "IB_MERGE_NICS IB_MERGE_VFS IB_MQP_RETRY_ALL IB_MQP_RETRY_CNT IB_MQP_RETRY_SLEEP_MSEC IB_OOO_RQ "
      "IB_PCI_RELAXED_ORDERING IB_PKEY IB_PKEY_VALUE IB_PREPOST_RECEIVE_WORK_REQUESTS IB_QPS_PER_CONNECTION "
      "IB_QUERY_PORT_SPEED IB_RAIL_POLICY IB_RECEIVER_SIDE_MATCHING_SCHEME IB_RESILIENCY_PORT_FAILOVER "
      "IB_RESILIENCY_PORT_FAILOVER_MAX_ATTEMPTS IB_RESILIENCY_PORT_FAILOVER_PROBE_DELAY "
      "IB_RESILIENCY_PORT_RECOVERY IB_RESILIENCY_PORT_RECOVERY_ACK_TIMEOUT IB_RETRY_CNT "
      "IB_RETURN_ASYNC_EVENTS IB_ROCE_VERSION_NUM IB_ROUTABLE_FLID_GID_INDEX IB_SL IB_SORT_MERGE_NICS "
      "IB_SPLIT_DATA_ON_QPS IB_SUBNET_AWARE_ROUTING IB_SUBNET_PREFIX_LEN IB_TC IB_TIMEOUT IB_USE_INLINE "
      "IB_WARN_RAIL_LOCAL IB_WQE_LATENCY_REPORT IB_WQE_LATENCY_THRESHOLD_NS NSOCKS_PERTHREAD SOCKET_FAMILY "
      "SOCKET_IFNAME SOCKET_INLINE SOCKET_MAGIC SOCKET_MIN_TASKSIZE SOCKET_NTHREADS SOCKET_POLL_TIMEOUT_MSEC "
      "SOCKET_RCVBUF SOCKET_RETRY_CNT SOCKET_RETRY_SLEEP_MSEC SOCKET_SNDBUF";
  for (const std::string_view each : split(kNames, ' ')) {
    const std::string name = "NCCL_" + std::string(each);
    const LogTap tap;
    parseSettings({{name, "0"}});
    const auto says = [&](const std::string& text) { return tap.notes.find(text) != std::string::npos; };
    CAPTURE(name);
    CHECK(says("setting " + name + "=0") != says("variable " + name + " ignored: "));
    CHECK_FALSE(says("no such setting"));
  }
  const LogTap tap;
  parseSettings({{"NCCL_IB_CUDA_SUPPORT", "1"}, {"NCCL_IB_SUBNET_AWARE_ROUTING", "1"}});
  CHECK_THAT(tap.notes, containsText("variable NCCL_IB_CUDA_SUPPORT ignored: "));
  CHECK_THAT(tap.warnings, containsText("NCCL_IB_SUBNET_AWARE_ROUTING ignored") && !containsText("CUDA"));
}

}  // namespace nccl_ucx::test
