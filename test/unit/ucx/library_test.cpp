// Discovery and tuning on the UCX that is loaded, over loopback.

#include "ucx/library.h"

#include <ucs/debug/log_def.h>

#include <csignal>

#include "base/text.h"
#include "support/catch.h"
#include "ucx/cuda.h"
#include "ucx/tuning.h"
#include "ucx/variables.h"
#include "unit/helpers.h"

// In other_user.cpp.
bool provokeUcxAsAnotherUser();

namespace nccl_ucx::test {
namespace {

constexpr unsigned kFirstWithIpv6Loopback = 14;

Environment onLoopback(Environment environment = {}) {
  environment.insert({{"NCCL_SOCKET_IFNAME", "=lo"}, {"NCCL_IB_DISABLE", "1"}});
  return environment;
}

ucx::Device discover(const Environment& environment) {
  return ucx::discoverDevices(parseSettings(environment), environment).at(0);
}

// A worker that sends active messages to itself.
class Echo {
 public:
  explicit Echo(const ucx::Tuning& tuning) {
    ucp_params_t features{};
    features.field_mask = UCP_PARAM_FIELD_FEATURES;
    features.features = UCP_FEATURE_AM;
    ucp_context_h context = nullptr;
    ucx::check(ucp_init(&features, ucx::makeConfig(tuning).get(), &context), "context");
    context_.reset(context);
    const ucp_worker_params_t defaults{};
    ucp_worker_h worker = nullptr;
    ucx::check(ucp_worker_create(context, &defaults, &worker), "worker");
    worker_.reset(worker);
    listen();
    connect();
  }
  Echo(const Echo&) = delete;
  Echo& operator=(const Echo&) = delete;
  ~Echo() {
    ucp_request_param_t force{};
    force.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS;
    force.flags = UCP_EP_CLOSE_FLAG_FORCE;
    await(ucp_ep_close_nbx(endpoint_, &force));
  }

  // False if UCX will not write it at once.
  bool writeInPlace(size_t size) {
    const std::string message(size, 'x');
    ucp_request_param_t atOnce{};
    atOnce.op_attr_mask = UCP_OP_ATTR_FLAG_FORCE_IMM_CMPL | UCP_OP_ATTR_FIELD_MEMORY_TYPE;
    atOnce.memory_type = UCS_MEMORY_TYPE_HOST;
    received_ = 0;
    if (ucp_am_send_nbx(endpoint_, 0, nullptr, 0, message.data(), size, &atOnce) != nullptr) return false;
    while (received_ == 0) ucp_worker_progress(worker_.get());
    return received_ == size;
  }

 private:
  void listen() {
    ucp_am_handler_param_t handler{};
    handler.field_mask =
        UCP_AM_HANDLER_PARAM_FIELD_ID | UCP_AM_HANDLER_PARAM_FIELD_CB | UCP_AM_HANDLER_PARAM_FIELD_ARG;
    handler.arg = &received_;
    handler.cb = [](void* received, const void*, size_t, void*, size_t size, const ucp_am_recv_param_t*) {
      *static_cast<size_t*>(received) = size;
      return UCS_OK;
    };
    ucx::check(ucp_worker_set_am_recv_handler(worker_.get(), &handler), "handler");
  }

  void connect() {
    ucp_address_t* address = nullptr;
    size_t length = 0;
    ucx::check(ucp_worker_get_address(worker_.get(), &address, &length), "address");
    ucp_ep_params_t peer{};
    peer.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS | UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE;
    peer.address = address;
    peer.err_mode = UCP_ERR_HANDLING_MODE_PEER;
    const ucs_status_t status = ucp_ep_create(worker_.get(), &peer, &endpoint_);
    ucp_worker_release_address(worker_.get(), address);
    ucx::check(status, "endpoint");
    const ucp_request_param_t defaults{};
    await(ucp_ep_flush_nbx(endpoint_, &defaults));
  }

  void await(ucs_status_ptr_t request) {
    if (!UCS_PTR_IS_PTR(request)) return;
    while (ucp_request_check_status(request) == UCS_INPROGRESS) ucp_worker_progress(worker_.get());
    ucp_request_free(request);
  }

  ucx::ContextHandle context_;
  ucx::WorkerHandle worker_;
  ucp_ep_h endpoint_ = nullptr;
  size_t received_ = 0;
};

}  // namespace

TEST_CASE("a whole segment is written in place, and UCX takes every key", "[library]") {
  const Environment environment = onLoopback(
      GENERATE(Environment(), Environment({{"NCCL_SOCKET_FAMILY", "AF_INET6"}}),
               Environment({{"NCCL_UCX_TCP_TX_SEG_SIZE", "1M"}, {"NCCL_UCX_RNDV_THRESH", "0"}}),
               Environment({{"NCCL_UCX_TCP_RX_SEG_SIZE", "8K"}, {"NCCL_UCX_PROTOS", "^am/egr/short"}})));
  if (environment.contains("NCCL_SOCKET_FAMILY") && ucx::libraryMinorVersion() < kFirstWithIpv6Loopback) {
    CHECK_THAT(refusal(Status::System, [&] { discover(environment); }), containsText("NCCL_SOCKET_FAMILY"));
    return;
  }
  const LogTap tap;
  const Environment before = processEnvironment();
  const ucx::Device device = discover(environment);
  const ucx::Tuning tuning = ucx::tune(device, parseSettings(environment), environment, -1);
  Echo echo(tuning);
  CHECK(device.linkAddress.text() == (environment.contains("NCCL_SOCKET_FAMILY") ? "::1" : "127.0.0.1"));
  for (const size_t size : {size_t{1}, size_t{4096}, tuning.sendSegment / 2, tuning.sendSegment}) {
    CAPTURE(size);
    CHECK(echo.writeInPlace(size));
  }
  CHECK_FALSE(echo.writeInPlace(tuning.sendSegment + 64));
  CHECK_THAT(tap.notes, !containsText("invalid configuration"));
  CHECK(tap.warnings.empty());
  CHECK(processEnvironment() == before);
}

TEST_CASE("UCX takes the values that GPUDirect needs", "[library]") {
  ucx::Device device;
  device.name = "mlx5_0:1";
  device.transports = {"rc_verbs", "ud_verbs"};
  device.rdma = device.canPut = true;
  device.gpu = ucx::GpuAccess::PeerMemory;
  ucx::Tuning tuning = ucx::tune(device, Settings(), {}, 1);
  // This UCX may have been built without verbs.
  std::erase_if(tuning.entries, [](const auto& entry) { return ucx::isRdmaKey(entry.key); });
  CHECK(ucx::makeConfig(tuning) != nullptr);
}

TEST_CASE("a value that UCX refuses fails discovery, by name", "[library]") {
  CHECK_THAT(refusal(Status::InvalidUsage,
                     [] {
                       discover(onLoopback({{"NCCL_UCX_KEEPALIVE_INTERVAL", "soon"}}));
                     }),
             containsText("NCCL_UCX_KEEPALIVE_INTERVAL=soon is not valid"));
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
  ucs_log_dispatch(__FILE__, __LINE__, "test", UCS_LOG_LEVEL_ERROR, nullptr, "out of %s\nhere", "luck");
  CHECK(tap.notes == "NET/UCX: UCX ERROR: out of luck here\n");
  const auto fail = [] { ucx::check(UCS_ERR_NO_MEMORY, "cannot go on"); };
  CHECK(refusal(Status::System, fail) == "cannot go on: Out of memory (out of luck here)");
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
  using ucx::cuda::MemoryKind;
  const ucx::cuda::ScopedContext none(nullptr);
  const MemoryKind kind = ucx::cuda::kindOf(&none);
  CHECK((kind == MemoryKind::Unknown || kind == MemoryKind::Host));
  CHECK(ucx::cuda::currentContext() == nullptr);
}

}  // namespace nccl_ucx::test
