// An ordinary UCT client puts into this process through the port of one of our TCP interfaces.

#include <arpa/inet.h>
#include <unistd.h>

#include "support/catch.h"
#include "ucx/config/library.h"
#include "ucx/core/uct_worker.h"
#include "ucx/device/devices.h"
#include "unit/helpers.h"

namespace nccl_ucx::test {
namespace {

using namespace std::chrono_literals;

// One of our interfaces on loopback, with an endpoint that expects its peer.
class Guarded : private ucx::PacketHandler, private ucx::Endpoint::Observer {
 public:
  Guarded() : worker(ports, -1, *this, wakeup_), endpoint(worker.openEndpoint({}, *this)) {}

  std::string token() const { return endpoint->address().substr(0, sizeof(ucx::Token)); }
  oob::Address address() { return worker.interface(0).describe().address; }

  const Environment environment{{"NCCL_SOCKET_IFNAME", "=lo"}, {"NCCL_IB_DISABLE", "1"}};
  const Settings settings = parseSettings(environment);
  ucx::Ports ports{ucx::discoverDevices(settings, environment), settings, environment};

 private:
  void onPacket(Bytes /*packet*/) noexcept override {}
  void onProgress() override {}
  void onError(Status /*status*/, const char* /*what*/) override {}

  const Wakeup wakeup_;

 public:
  ucx::UctWorker worker;
  ucx::EndpointHandle endpoint;
};

FileDescriptor dial(const oob::Address& address) {
  FileDescriptor socket = FileDescriptor::from([&] { return ::socket(address.family, SOCK_STREAM, 0); });
  sockaddr_storage storage{};
  const socklen_t length = address.to(storage);
  REQUIRE(connect(socket.get(), reinterpret_cast<sockaddr*>(&storage), length) == 0);
  return socket;
}

bool hasEnded(const FileDescriptor& socket) {
  pollfd event{socket.get(), POLLRDHUP, 0};
  return poll(&event, 1, 0) == 1;
}

// Says a few bytes to the target, and then passes on all that one client and the target say to each other.
class Relay {
 public:
  Relay(oob::Address target, const std::string& prefix) : far_(dial(target)) {
    send(far_.get(), prefix.data(), prefix.size(), 0);
    target.port = 0;
    sockaddr_storage storage{};
    auto* name = reinterpret_cast<sockaddr*>(&storage);
    socklen_t length = target.to(storage);
    listener_ = FileDescriptor::from([&] { return socket(target.family, SOCK_STREAM | SOCK_NONBLOCK, 0); });
    REQUIRE(bind(listener_.get(), name, length) == 0);
    REQUIRE(listen(listener_.get(), 1) == 0);
    getsockname(listener_.get(), name, &length);
    port = oob::Address::from(*name).port;
  }

  void step() {
    if (!near_) near_ = FileDescriptor::from([&] { return accept(listener_.get(), nullptr, nullptr); });
    for (const auto& [from, to] : {std::pair(&near_, &far_), std::pair(&far_, &near_)}) {
      std::array<char, 4096> bytes;
      const ssize_t size = near_ ? recv(from->get(), bytes.data(), bytes.size(), MSG_DONTWAIT) : 0;
      if (size > 0) send(to->get(), bytes.data(), size, MSG_NOSIGNAL);
    }
  }
  bool wasDropped() const { return hasEnded(far_); }

  uint16_t port = 0;

 private:
  FileDescriptor far_;
  FileDescriptor listener_;
  FileDescriptor near_;
};

// UCT as any other program would use it.
class Client {
 public:
  Client(ucx::Domain& domain, uint16_t port) {
    ucx::check(ucs_async_context_create(UCS_ASYNC_MODE_THREAD_MUTEX, &async_), "async");
    ucx::check(uct_worker_create(async_, UCS_THREAD_MODE_SINGLE, &worker_), "worker");
    uct_iface_params_t params{};
    params.field_mask =
        UCT_IFACE_PARAM_FIELD_OPEN_MODE | UCT_IFACE_PARAM_FIELD_DEVICE | UCT_IFACE_PARAM_FIELD_ERR_HANDLER;
    params.open_mode = UCT_IFACE_OPEN_MODE_DEVICE;
    params.mode.device = {"tcp", "lo"};
    params.err_handler = [](void*, uct_ep_h, ucs_status_t) { return UCS_OK; };
    const ucx::InterfaceConfig config = ucx::makeInterfaceConfig(domain.get(), "tcp", {});
    ucx::check(uct_iface_open(domain.get(), worker_, &params, config.get(), &interface_), "interface");
    std::array<char, 256> device{};
    uct_iface_get_device_address(interface_, reinterpret_cast<uct_device_addr_t*>(device.data()));
    const uint16_t portOnWire = htons(port);
    uct_ep_params_t target{};
    target.field_mask =
        UCT_EP_PARAM_FIELD_IFACE | UCT_EP_PARAM_FIELD_DEV_ADDR | UCT_EP_PARAM_FIELD_IFACE_ADDR;
    target.iface = interface_;
    target.dev_addr = reinterpret_cast<uct_device_addr_t*>(device.data());
    target.iface_addr = reinterpret_cast<const uct_iface_addr_t*>(&portOnWire);
    ucx::check(uct_ep_create(&target, &endpoint_), "endpoint");
  }
  Client(const Client&) = delete;
  Client& operator=(const Client&) = delete;
  ~Client() {
    uct_ep_destroy(endpoint_);
    uct_iface_close(interface_);
    uct_worker_destroy(worker_);
    ucs_async_context_destroy(async_);
  }

  void tryToPut(const std::string& text, std::string& target) {
    uct_iface_progress(interface_);
    const uct_iov_t part{const_cast<char*>(text.data()), text.size(), nullptr, 0, 1};
    const auto address = reinterpret_cast<uintptr_t>(target.data());
    hasPut_ = hasPut_ || uct_ep_put_zcopy(endpoint_, &part, 1, address, UCT_INVALID_RKEY, nullptr) >= 0;
  }

 private:
  ucs_async_context_t* async_ = nullptr;
  uct_worker_h worker_ = nullptr;
  uct_iface_h interface_ = nullptr;
  uct_ep_h endpoint_ = nullptr;
  bool hasPut_ = false;
};

// Whether the put lands, of a client that says `prefix` first. Otherwise its socket must be closed.
bool putLands(Guarded& guarded, const std::string& prefix) {
  const std::string text = "overwritten";
  std::string memory = "not touched";
  Relay relay(guarded.address(), prefix);
  Client client(guarded.ports.domain(0), relay.port);
  for (const auto deadline = Clock::now() + 20s; memory != text && !relay.wasDropped(); usleep(100)) {
    if (Clock::now() > deadline) FAIL("the client is neither served nor dropped");
    client.tryToPut(text, memory);
    relay.step();
    guarded.worker.progress();
  }
  return memory != "not touched";
}

}  // namespace

TEST_CASE("a UCT client can write into this process only behind an endpoint's token, and only once") {
  const LogTap log;
  Guarded guarded;
  const std::string token = guarded.token();
  std::string wrong = token;
  wrong.back() ^= 1;
  CHECK(!putLands(guarded, ""));
  CHECK(!putLands(guarded, token.substr(0, token.size() / 2)));
  CHECK(!putLands(guarded, wrong));
  CHECK(putLands(guarded, token));
  CHECK(!putLands(guarded, token));
}

TEST_CASE("silent callers of UCX's port are limited in number, and dropped once no peer is expected") {
  const LogTap log;
  Guarded guarded;
  std::deque<FileDescriptor> callers;
  for (int i = 0; i < 200; ++i) callers.push_back(dial(guarded.address()));
  const auto remainingFallTo = [&](int most) {
    for (const auto deadline = Clock::now() + 20s; Clock::now() < deadline; usleep(1000)) {
      if (std::ranges::count_if(callers, std::not_fn(hasEnded)) <= most) return true;
    }
    return false;
  };
  CHECK(remainingFallTo(65));
  CHECK(!hasEnded(callers.back()));
  CHECK(putLands(guarded, guarded.token()));
  CHECK(remainingFallTo(0));
}

}  // namespace nccl_ucx::test
