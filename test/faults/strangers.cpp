// Whoever is not the rightful holder of a handle, and peers that do not agree.
#include <netinet/in.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cstring>

#include "faults/troubleshooting.h"
#include "oob/handle.h"

namespace nccl_ucx::test {
namespace {

// The limits that the manual states.
constexpr int kMostStrangers = 64;
constexpr auto kStrangerLifetime = 10s;

Handle withWrongSecret(Handle handle) {
  oob::Handle contents = oob::decodeHandle(handle);
  contents.secret.back() ^= 1;
  oob::encode(contents, handle);
  return handle;
}

Handle withWireVersion(Handle handle, uint16_t version) {
  std::memcpy(&handle[oob::Handle::kVersionOffset], &version, sizeof version);
  return handle;
}

// A plain TCP connection to the listener that a handle names.
class Stranger {
 public:
  explicit Stranger(const Handle& handle) {
    sockaddr_storage address{};
    const socklen_t length = oob::decodeHandle(handle).address.to(address);
    socket_ = socket(address.ss_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    EXPECT(connect(socket_, reinterpret_cast<sockaddr*>(&address), length) == 0);
  }
  ~Stranger() { close(socket_); }
  Stranger(const Stranger&) = delete;
  Stranger& operator=(const Stranger&) = delete;

  void say(std::span<const std::byte> bytes) const {
    send(socket_, bytes.data(), bytes.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
  }
  void stopTalking() const { shutdown(socket_, SHUT_WR); }

  bool wasDropped() const {
    pollfd event{socket_, POLLRDHUP, 0};
    return poll(&event, 1, 0) == 1;
  }

 private:
  int socket_;
};

int countAdmitted(const std::deque<Stranger>& strangers) {
  return static_cast<int>(
      std::count_if(strangers.begin(), strangers.end(), std::not_fn(&Stranger::wasDropped)));
}

// Rank 1 of the cases below: only the true holder of the handle may get its one message through.
void acceptOneMessage(Rank& rank, Net& net) {
  rank.allowWarnings();
  Listener listener = net.listenFor(0);
  waitUntil("the others to be turned away", [&] {
    const bool over = rank.hasNewsFrom(0);
    EXPECT(net.tryAccept(listener) == nullptr);
    return over;
  });
  rank.await(0);
  rank.signal(0);
  Receiver(net.accept(listener)).expect({100});
  rank.await(0);
  EXPECT_LE(logged(NCCL_LOG_WARN).size(), 3U);  // strangers must not flood the log either
}

void sendOneMessage(Rank& rank, Net& net, const Handle& handle) {
  rank.signal(1);
  rank.await(1);
  const Stopwatch watch;
  Sender(net.connect(handle)).send({100}).wait();
  EXPECT_LE(watch.elapsed(), scaled(2s));
}

void expectDisagreement(Rank& rank, Parts parts) {
  Net net(rank);
  if (rank.index() == 0) {
    const auto handle = rank.hear<Handle>(1);
    const Stopwatch watch;
    EXPECT_EQ(net.connectFailure(handle), ncclInvalidUsage);
    EXPECT_LE(watch.elapsed(), scaled(2s));
  } else {
    const Listener listener = net.listenFor(0);
    void* comm = nullptr;
    ncclResult_t result = ncclSuccess;
    waitUntil("accept to fail",
              [&] { return (result = net.plugin().accept(listener.comm, &comm)) != ncclSuccess; });
    EXPECT_EQ(result, ncclInvalidUsage);
    EXPECT(comm == nullptr);
  }
  rank.expectWarning(parts);
  rank.barrier();
}

}  // namespace

TEST_CASE("silent strangers are limited in number and age, and delay no real peer") {
  runPair(
      {},
      [](Rank& rank, Net& net) {
        const auto handle = rank.hear<Handle>(1);
        std::deque<Stranger> strangers;
        for (int i = 0; i < 3 * kMostStrangers; ++i) strangers.emplace_back(handle);
        const Stopwatch age;
        EXPECT(pollFor(scaled(2s), [&] { return countAdmitted(strangers) <= kMostStrangers; }));
        EXPECT(strangers.front().wasDropped() && !strangers.back().wasDropped());
        sendOneMessage(rank, net, handle);
        // Dribbling the start of a frame buys no time.
        strangers.back().say(std::array{std::byte{1}});
        sleepFor(kStrangerLifetime / 2 - age.elapsed());
        strangers.back().say(std::array{std::byte{0}});
        sleepFor(kStrangerLifetime - age.elapsed());
        EXPECT(pollFor(1s + scaled(2s), [&] { return countAdmitted(strangers) == 0; }));
        rank.signal(1);
      },
      acceptOneMessage);
}

TEST_CASE("babbling and half-open strangers are dropped") {
  runPair(
      {.table = GENERATE(from_range(endTables()))},
      [](Rank& rank, Net& net) {
        const auto handle = rank.hear<Handle>(1);
        const Buffer noise(64 * kKiB);
        std::deque<Stranger> strangers;
        for (int i = 0; i < 40; ++i) {
          fillPattern(noise.bytes(), mix(testSeed(), i));
          // Small numbers at the start pass for a frame's kind and length more often.
          if (i % 2 == 0) std::fill_n(noise.data(), 16, std::byte{});
          if (i % 2 == 0) noise.data()[0] = noise.data()[4] = std::byte(i / 2);
          strangers.emplace_back(handle).say(noise.bytes());
        }
        for (size_t length = 0; length < 12; ++length) {
          strangers.emplace_back(handle).say(std::span(handle).first(length));
          strangers.back().stopTalking();
        }
        EXPECT(pollFor(scaled(2s), [&] { return countAdmitted(strangers) == 0; }));
        sendOneMessage(rank, net, handle);
        rank.signal(1);
      },
      acceptOneMessage);
}

TEST_CASE("only the holder of a handle can connect, and only once") {
  const bool alreadyPeers = GENERATE(false, true);
  CAPTURE(alreadyPeers);
  checkDocumented(runNets(2, {.table = GENERATE(from_range(endTables()))}, [&](Rank& rank, Net& net) {
    std::optional<Duplex> earlier;
    if (alreadyPeers) earlier.emplace(net, rank.peer());
    if (rank.index() == 1) {
      acceptOneMessage(rank, net);
    } else {
      const auto handle = rank.hear<Handle>(1);
      EXPECT(net.connectFailure(withWrongSecret(handle)) != ncclSuccess);
      rank.expectWarning({"handle"});
      sendOneMessage(rank, net, handle);
      EXPECT(net.connectFailure(handle) != ncclSuccess);
      rank.expectWarning({"handle"});
      rank.signal(1);
    }
    if (alreadyPeers) earlier->exchange(steadyPlan(2, 100));
    rank.barrier();
  }));
}

TEST_CASE("a handle that is in use does not connect again before it is accepted") {
  runNets(3, {}, [](Rank& rank, Net& net) {
    if (rank.index() == 0) {
      Listener listener = net.listenFor(1);
      rank.await(1);
      rank.tell(2, listener.handle);
      rank.allowWarnings();
      rank.await(2);
      Receiver(net.accept(listener)).expect({100});
    } else if (rank.index() == 1) {
      Sender sender(net.connectTo(0));
      rank.signal(0);
      sender.send({100}).wait();
    } else {
      EXPECT(net.connectFailure(rank.hear<Handle>(0)) != ncclSuccess);
      rank.expectWarning({"handle"});
      rank.signal(0);
    }
  });
}

// In namespaces, so that a plugin that trusted such a handle could reach nothing.
TEST_CASE("a foreign, stale or newer handle is refused promptly", "[tcp][netns]") {
  checkDocumented(runRanks(2, {.table = GENERATE(from_range(endTables()))}, [](Rank& rank) {
    joinByRails(rank);
    Net net(rank);
    if (rank.index() == 1) {
      rank.allowWarnings();
      const Listener closed = net.listen();
      net.listenFor(0);
      EXPECT_OK(net.plugin().closeListen(closed.comm));
      rank.tell(0, closed.handle);
      rank.waitToBeKilled();
    }
    const auto open = rank.hear<Handle>(1);
    const auto closed = rank.hear<Handle>(1);
    const auto expectRefusal = [&](const Handle& handle, ncclResult_t result, Parts parts, Where where = {}) {
      const Stopwatch watch;
      EXPECT_EQ(net.connectFailure(handle, where), result);
      EXPECT_LE(watch.elapsed(), scaled(2s));
      rank.expectWarning(parts, where);
    };
    Handle foreign{};
    expectRefusal(foreign, ncclInvalidUsage, {"NCCL_NET"});
    fillPattern(foreign, testSeed());
    expectRefusal(foreign, ncclInvalidUsage, {"NCCL_NET"});
    expectRefusal(withWireVersion(open, 77), ncclInvalidUsage, {"77", "version " + show(oob::kWireVersion)});
    expectRefusal(closed, ncclRemoteError, {"handle"});
    rank.kill(1);
    expectRefusal(open, ncclRemoteError, {railAddress(0, 1)});
  }));
}

TEST_CASE("ranks whose paths differ are told both values and the setting") {
  checkDocumented(runRanks(2, {.table = GENERATE(from_range(endTables()))}, [](Rank& rank) {
    setVariables({{"NCCL_NET_UCX_PATH", rank.index() == 0 ? "tagged" : "direct"}});
    expectDisagreement(rank, {"NCCL_NET_UCX_PATH", "tagged", "direct"});
  }));
}

TEST_CASE("a rank whose TCP segments would overrun its peer's is refused", "[tcp]") {
  checkDocumented(runRanks(2, {}, [](Rank& rank) {
    const std::string size = rank.index() == 0 ? "2m" : "64k";
    setVariables({{"UCX_TCP_TX_SEG_SIZE", size}, {"UCX_TCP_RX_SEG_SIZE", size}});
    expectDisagreement(rank, {"UCX_TCP_TX_SEG_SIZE", "UCX_TCP_RX_SEG_SIZE"});
  }));
}

}  // namespace nccl_ucx::test
