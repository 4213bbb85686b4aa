// Whoever is not the rightful holder of a handle, and peers that do not agree.
#include <netinet/in.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cstring>
#include <random>
#include <set>

#include "faults/troubleshooting.h"
#include "oob/frames.h"

namespace nccl_ucx::test {
namespace {

// The limits that the manual states.
constexpr int kMostUnauthenticated = 64;
constexpr auto kAuthenticationTime = 10s;

constexpr size_t kMagicAndVersionSize = 6;
constexpr size_t kHeaderSize = 12;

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
class Caller {
 public:
  explicit Caller(const Handle& handle) {
    sockaddr_storage address{};
    const socklen_t length = oob::decodeHandle(handle).address.to(address);
    socket_ = socket(address.ss_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    EXPECT(connect(socket_, reinterpret_cast<sockaddr*>(&address), length) == 0);
  }
  ~Caller() { close(socket_); }
  Caller(const Caller&) = delete;
  Caller& operator=(const Caller&) = delete;

  void say(std::string_view bytes) const {
    send(socket_, bytes.data(), bytes.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
  }
  oob::Frame hear() const {
    std::string input;
    std::optional<oob::Frame> frame;
    waitUntil("a frame", [&] {
      for (char byte = 0; recv(socket_, &byte, 1, MSG_DONTWAIT) == 1;) input += byte;
      std::string_view rest = input;
      return (frame = oob::takeFrame(rest)).has_value();
    });
    return *frame;
  }
  void stopTalking() const { shutdown(socket_, SHUT_WR); }

  bool wasDropped() const {
    pollfd event{socket_, POLLRDHUP, 0};
    return poll(&event, 1, 0) == 1;
  }

 private:
  int socket_;
};

int countAdmitted(const std::deque<Caller>& callers) {
  return static_cast<int>(std::count_if(callers.begin(), callers.end(), std::not_fn(&Caller::wasDropped)));
}

// One of each kind, addressed to the worker that the handle names and to its first session.
std::vector<std::string> framesWithoutSecret(const Handle& handle) {
  const oob::Handle contents = oob::decodeHandle(withWrongSecret(handle));
  const oob::Routing routing{{1, 1}, {contents.worker, 1}};
  oob::PortInfo port;
  port.sendSegment = port.receiveSegment = oob::kSmallestSegment;
  return {oob::encode(oob::Connect{routing, 1, contents.listener, contents.secret, {}, {port}}),
          oob::encode(oob::Accept{routing, 1, {}, {{port, port}}}),
          oob::encode(oob::Refuse{routing, 1, {}, "no"}),
          oob::encode(oob::EndpointAddress{routing, {}, 1, false, "address"}),
          oob::encode(oob::Disconnect{routing, "cause"}),
          oob::encode(oob::Ping{1, contents.key + 1, 1}),
          oob::encode(oob::Pong{{1, 1, 1}})};
}

// The magic number and the version stay whole, or nothing behind them would be read.
std::string damaged(std::string frame, std::mt19937_64& random) {
  for (uint64_t left = random() % 4; left > 0; --left) {
    frame[kMagicAndVersionSize + random() % (frame.size() - kMagicAndVersionSize)] =
        static_cast<char>(random());
  }
  return frame;
}

// Empty unless the bytes can be no frame.
std::string complaintAbout(std::string_view bytes) try {
  oob::takeFrame(bytes);
  return {};
} catch (const Error& error) {
  return error.what();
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
  EXPECT_LE(logged(NCCL_LOG_WARN).size(), 3U);  // they must not flood the log either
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

TEST_CASE("silent unauthenticated connections are limited in number and age, and delay no real peer") {
  runPair(
      {},
      [](Rank& rank, Net& net) {
        const auto handle = rank.hear<Handle>(1);
        std::deque<Caller> callers;
        for (int i = 0; i < 3 * kMostUnauthenticated; ++i) callers.emplace_back(handle);
        const Stopwatch age;
        EXPECT(pollFor(scaled(2s), [&] { return countAdmitted(callers) <= kMostUnauthenticated; }));
        EXPECT(callers.front().wasDropped() && !callers.back().wasDropped());
        sendOneMessage(rank, net, handle);
        // Dribbling the start of a frame buys no time.
        callers.back().say("n");
        sleepFor(kAuthenticationTime / 2 - age.elapsed());
        callers.back().say("u");
        sleepFor(kAuthenticationTime - age.elapsed());
        EXPECT(pollFor(1s + scaled(2s), [&] { return countAdmitted(callers) == 0; }));
        rank.signal(1);
      },
      acceptOneMessage);
}

TEST_CASE("unauthenticated connections that send junk or half a frame are dropped, and harm no peer") {
  runNets(2, {.table = GENERATE(from_range(endTables()))}, [](Rank& rank, Net& net) {
    Duplex earlier(net, rank.peer());
    if (rank.index() == 1) {
      acceptOneMessage(rank, net);
    } else {
      const auto handle = rank.hear<Handle>(1);
      const std::vector<std::string> frames = framesWithoutSecret(handle);
      std::mt19937_64 random(testSeed());
      std::set<std::string> complaints;
      for (size_t i = 0; i < 50 * frames.size(); ++i) {
        const std::string junk = damaged(frames[i % frames.size()], random);
        const Caller caller(handle);
        caller.say(junk);
        // What is no frame must end the connection by itself. What is one, or may become one, need not.
        const std::string complaint = complaintAbout(junk);
        complaints.insert(complaint);
        if (complaint.empty()) caller.stopTalking();
        EXPECT(pollFor(scaled(2s), [&] { return caller.wasDropped(); }));
      }
      EXPECT_EQ(complaints, std::set<std::string>{"", "it sent a control message of an unknown kind",
                                                  "it sent a control message that is cut short",
                                                  "it sent a control message with a value out of range",
                                                  "it sent an oversized control message"});
      std::deque<Caller> callers;
      callers.emplace_back(handle).say("GET / HTTP/1.1\r\n\r\n");
      for (size_t length = 0; length < 2 * kHeaderSize; ++length) {
        callers.emplace_back(handle).say(frames.front().substr(0, length));
        callers.back().stopTalking();
      }
      EXPECT(pollFor(scaled(2s), [&] { return countAdmitted(callers) == 0; }));

      // An answer shows that the listener reads these frames as far as this test does.
      const Caller wellSpoken(handle);
      wellSpoken.say(frames.front());
      EXPECT(std::holds_alternative<oob::Refuse>(wellSpoken.hear()));
      sendOneMessage(rank, net, handle);
      rank.signal(1);
    }
    earlier.exchange(steadyPlan(2, 100));
    rank.barrier();
  });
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
TEST_CASE("a foreign, stale, older or newer handle is refused promptly", "[tcp][netns]") {
  checkDocumented(runRanks(2, {.table = GENERATE(from_range(endTables()))}, [](Rank& rank) {
    joinByRails(rank);
    keepPeersHost(rank);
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
    expectRefusal(withWireVersion(open, 1), ncclInvalidUsage,
                  {"the peer speaks wire version 1 ", "version " + show(oob::kWireVersion)});
    expectRefusal(closed, ncclRemoteError, {"handle"});
    rank.kill(1);
    expectRefusal(open, ncclRemoteError, {railAddress(0, 1)});
  }));
}

TEST_CASE("ranks that disagree on failover are told so") {
  checkDocumented(runRanks(2, {}, [](Rank& rank) {
    setVariables({{"NCCL_NET_UCX_FAILOVER", rank.index() == 0 ? "on" : "off"}});
    expectDisagreement(rank, {"NCCL_NET_UCX_FAILOVER is on", "but off"});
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
