// Discovery and tuning on the UCX that is loaded, over loopback.

#include "ucx/config/library.h"

#include <ucs/config/global_opts.h>
#include <ucs/debug/log_def.h>

#include <csignal>

#include "base/text.h"
#include "gpu/runtime.h"
#include "support/catch.h"
#include "ucx/core/uct_worker.h"
#include "ucx/device/devices.h"
#include "unit/helpers.h"

// In other_user.cpp.
bool provokeUcxAsAnotherUser();

namespace nccl_ucx::test {
namespace {

Environment onLoopback(Environment environment = {}) {
  environment.insert({{"NCCL_SOCKET_IFNAME", "=lo"}, {"NCCL_IB_DISABLE", "1"}});
  return environment;
}

ucx::Device discover(const Environment& environment) {
  return ucx::discoverDevices(parseSettings(environment), environment).at(0);
}

// Two endpoints of one worker, joined to each other.
class Echo : private ucx::PacketHandler, private ucx::Endpoint::Observer {
 public:
  explicit Echo(ucx::Ports& ports) : worker_(ports, -1, *this, wakeup_) {
    for (ucx::EndpointHandle& end : ends_) end = worker_.openEndpoint({}, *this);
    for (const int end : {0, 1}) ends_[end]->connect(ends_[1 - end]->address());
  }

  size_t largest() { return worker_.interface(0).describe().sendSegment; }

  size_t pass(size_t size) {
    const std::vector<std::byte> packet(size);
    received_ = 0;
    while (!ends_[0]->send(packet, {}, 0)) worker_.progress();
    while (received_ == 0) worker_.progress();
    return received_;
  }

 private:
  void onPacket(Bytes packet) noexcept override { received_ = packet.size(); }
  void onProgress() override {}
  void onError(Status /*status*/, const char* /*what*/) override {}

  const Wakeup wakeup_;
  ucx::UctWorker worker_;
  std::array<ucx::EndpointHandle, 2> ends_;
  size_t received_ = 0;
};

}  // namespace

TEST_CASE("a packet as large as a port announces passes, and UCX takes every key", "[library]") {
  const Environment environment = onLoopback(
      GENERATE(Environment(), Environment({{"NCCL_SOCKET_FAMILY", "AF_INET6"}}),
               Environment({{"NCCL_UCX_TCP_TX_SEG_SIZE", "1M"}, {"NCCL_UCX_RNDV_THRESH", "0"}}),
               Environment({{"NCCL_UCX_TCP_RX_SEG_SIZE", "8K"}, {"NCCL_UCX_PROTOS", "^am/egr/short"}})));
  const LogTap tap;
  const Environment before = processEnvironment();
  const Settings settings = parseSettings(environment);
  ucx::Ports ports({discover(environment)}, settings, environment);
  CHECK(ports.devices()[0].controlAddress.text() ==
        (environment.contains("NCCL_SOCKET_FAMILY") ? "::1" : "127.0.0.1"));
  Echo echo(ports);
  for (const size_t size : {size_t{8}, size_t{4096}, echo.largest() / 2, echo.largest()})
    CHECK(echo.pass(size) == size);
  CHECK_THAT(tap.notes, !containsText("invalid configuration"));
  CHECK(tap.warnings.empty());
  CHECK(processEnvironment() == before);
}

TEST_CASE("UCP's keys, and those that no transport has, are accepted and listed", "[library]") {
  const LogTap tap;
  discover(onLoopback(
      {{"NCCL_UCX_KEEPALIVE_INTERVAL", "soon"}, {"NCCL_UCX_TCP_SPEED", "9"}, {"NCCL_UCX_TCP_SNDBUF", "1M"}}));
  CHECK_THAT(tap.notes, containsText("variable NCCL_UCX_KEEPALIVE_INTERVAL ignored: ") &&
                            containsText("variable NCCL_UCX_TCP_SPEED ignored: ") &&
                            containsText("setting NCCL_UCX_TCP_SNDBUF=1M"));
  CHECK(tap.warnings.empty());
}

TEST_CASE("a value that UCX refuses fails discovery, by name", "[library]") {
  CHECK_THAT(refusal(Status::InvalidUsage,
                     [] {
                       discover(onLoopback({{"NCCL_UCX_TCP_SNDBUF", "large"}}));
                     }),
             containsText("NCCL_UCX_TCP_SNDBUF=large is not valid"));
}

TEST_CASE("a variable for this plugin never changes UCX for the whole process", "[library]") {
  const LogTap tap;
  discover(onLoopback({{"NCCL_UCX_LOG_LEVEL", "fatal"}}));
  std::array<char, 32> level{};
  REQUIRE(ucs_global_opts_get_value("LOG_LEVEL", level.data(), level.size()) == UCS_OK);
  CHECK(lowered(level.data()) != "fatal");
  CHECK_THAT(tap.notes, containsText("variable NCCL_UCX_LOG_LEVEL ignored: "));
}

TEST_CASE("UCX's complaints are logged, and explain the next failure only", "[library]") {
  ucx::adoptLibrary();
  const LogTap tap;
  const ucx::SetupScope scope;
  ucs_log_dispatch(__FILE__, __LINE__, "test", UCS_LOG_LEVEL_ERROR, nullptr, "out of %s\nhere", "luck");
  CHECK(tap.notes == "NET/UCX: UCX ERROR: out of luck here\n");
  ucs_log_dispatch(__FILE__, __LINE__, "test", UCS_LOG_LEVEL_ERROR, nullptr, "giving up");
  const auto fail = [] { ucx::check(UCS_ERR_NO_MEMORY, "cannot go on"); };
  CHECK(refusal(Status::System, fail) == "cannot go on: Out of memory (out of luck here; giving up)");
  CHECK(refusal(Status::System, fail) == "cannot go on: Out of memory");
}

TEST_CASE("the messages of a later user of UCX stay its own", "[library]") {
  ucx::adoptLibrary();
  const LogTap tap;
  REQUIRE(provokeUcxAsAnotherUser());
  CHECK(tap.notes.empty());
}

TEST_CASE("loading UCX has left SIGHUP as it was", "[library]") {
  struct sigaction action {};
  REQUIRE(sigaction(SIGHUP, nullptr, &action) == 0);
  CHECK((action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN));
}

TEST_CASE("the library is described by its version and file", "[library]") {
  CHECK_THAT(ucx::libraryDescription(),
             containsText(formatted("1.%u.", ucx::libraryMinorVersion())) && containsText("/libucp.so"));
}

TEST_CASE("CUDA's queries are harmless on host memory, with or without a driver", "[library]") {
  const int onHost = 0;
  CHECK_FALSE(gpu::runtime().isManaged(&onHost));
}

}  // namespace nccl_ucx::test
