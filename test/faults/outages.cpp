// Two hosts, and a network between them that fails in part or for a while.
//
// The cases tagged [control] are run on NCCL's own Socket too, which shows that they ask no more than it
// gives.
#include <netinet/tcp.h>
#include <unistd.h>

#include <thread>

#include "faults/control_sockets.h"
#include "faults/traffic.h"
#include "faults/troubleshooting.h"

namespace nccl_ucx::test {
namespace {

const Variables kShortTimeout{{"NCCL_NET_UCX_PEER_TIMEOUT", "2"}};

// With that timeout. A pause of either process starts the count again, so only the simulation checks it
// exactly.
Seconds longestToFail() {
  return 2s + scaled(10s);
}

JobResult runHosts(const Variables& settings, const NetBody& body) {
  return runRanks(2, {.environment = settings}, [&](Rank& rank) {
    joinByRails(rank);
    keepPeersHost(rank);
    Net net(rank);
    body(rank, net);
  });
}

// Rank 0 sends its last message into an outage, and returns once `test` has called it done.
void sendIntoOutage(Rank& rank, Duplex& link) {
  link.receiver.expect({8});
  rank.await(1);
  link.sender.send({100}).wait();
}

Request receiveInOutage(Rank& rank, Duplex& link, const std::string& lostPackets = "") {
  Request last = link.receiver.receive({100});
  link.sender.send({8}).wait();
  pollFor(scaled(100ms), [&] { return last.poll(); });  // on the direct path, for its CTS to leave
  dropIncomingPackets(lostPackets);
  rank.signal(0);
  return last;
}

int optionOf(int socket, int level, int name) {
  int value = -1;
  socklen_t length = sizeof value;
  EXPECT(getsockopt(socket, level, name, &value, &length) == 0);
  return value;
}

// Both ways, for longer than any of the plugin's timers.
void exchangeFor(Seconds time, Rank& rank, Duplex& link, const Plan& plan) {
  const Stopwatch watch;
  for (bool over = false; !over; sleepFor(20ms)) {
    link.exchange(plan);
    over = watch.elapsed() > time;
    rank.tell(rank.peer(), over);
    over = rank.hear<bool>(rank.peer()) || over;
  }
}

// What shows that the control socket is back: it carries a handshake, and tells of the peer's end.
void expectControlSocketWorks(Rank& rank, Net& net, Duplex& link) {
  Duplex(net, rank.peer()).exchange(steadyPlan(2, 100));
  rank.barrier();
  if (rank.index() == 1) rank.waitToBeKilled();
  const Stopwatch watch;
  rank.kill(1);
  EXPECT_EQ(link.receiver.receive({8}).outcome(), ncclRemoteError);
  EXPECT_LE(watch.elapsed(), scaled(2s));
  rank.expectWarning({"lost ", show(rank.pid(1))});
}

}  // namespace

TEST_CASE("what was called sent arrives, though the sender exits unclosed as traffic comes back",
          "[tcp][netns][control]") {
  const size_t size = GENERATE(4 * kKiB, 512 * kKiB);
  const bool receiverIsLate = GENERATE(false, true);
  CAPTURE(size, receiverIsLate);
  const Plan plan = steadyPlan(16, size, size < 64 * kKiB ? 1 : 8);
  const Plan replies = steadyPlan(100000, 100, 1);
  runHosts({{"UCX_TCP_SNDBUF", "4m"}}, [&](Rank& rank, Net& net) {
    rank.allowWarnings();  // that the replies have lost their receiver
    Listener listener = net.listenFor(rank.peer());
    Sender sender(net.connectTo(rank.peer()), rank.index() == 0 ? plan.slots : replies.slots);
    Receiver receiver(net.accept(listener), rank.index() == 0 ? replies.slots : plan.slots);
    // A link that takes a third of a second for it all leaves much in the sender's kernel.
    if (rank.index() == 0) {
      runShell("tc qdisc add dev rail0 root tbf rate " + show(16 * size * 8 * 3) + "bit burst 8k latency 1s");
    }
    rank.barrier();
    Stream out(sender, rank.index() == 0 ? plan : replies);
    Stream in(receiver, rank.index() == 0 ? replies : plan);
    if (rank.index() == 0) {
      waitUntil("the sends", [&] { return in.advance(), out.advance(); });
      EXPECT_OK(out.result());
      _exit(0);
    }
    if (receiverIsLate) pollFor(250ms, [&] { return out.advance(); });
    waitUntil("the receives", [&] { return out.advance(), in.advance(); });
    EXPECT_EQ(in.completed(), plan.groups.size());
    EXPECT_OK(in.result());
  });
}

TEST_CASE("small messages of many connections arrive too, though the sender exits as traffic comes back",
          "[tcp][netns][control]") {
  const Plan replies = steadyPlan(100000, 100, 1);
  runHosts({{"UCX_TCP_SNDBUF", "4m"}}, [&](Rank& rank, Net& net) {
    rank.allowWarnings();
    std::deque<Sender> senders;
    std::deque<Receiver> receivers;
    for (int i = 0; i < 9; ++i) {
      if ((i < 8) == (rank.index() == 0)) {
        senders.emplace_back(net.connectTo(rank.peer()), Slots{1, 16 * kKiB});
      } else {
        receivers.emplace_back(net.acceptFrom(rank.peer()), Slots{1, 16 * kKiB});
      }
    }
    if (rank.index() == 0) runShell("tc qdisc add dev rail0 root tbf rate 3mbit burst 8k latency 1s");
    std::vector<Request> requests;
    if (rank.index() == 1) {
      for (Receiver& receiver : receivers) requests.push_back(receiver.receive({16 * kKiB}));
      Stream back(senders.front(), replies);
      rank.signal(0);
      for (Request& request : requests) {
        waitUntil("a message", [&] { return back.advance(), request.poll(); });
        EXPECT_OK(request.result());
      }
      return;
    }
    rank.await(1);
    // The first is written at once. With it open, the others wait for `test`, and go out together.
    for (Sender& sender : senders) {
      requests.push_back(sender.send({16 * kKiB}));
      if (requests.size() == 1) sleepFor(300ms);  // for its acknowledgement
    }
    for (Request& request : requests) request.wait();
    _exit(0);
  });
}

TEST_CASE("an orderly close during an outage delivers the last message", "[tcp][netns][control]") {
  runHosts({}, [](Rank& rank, Net& net) {
    std::optional<Duplex> link(std::in_place, net, rank.peer());
    if (rank.index() == 0) {
      sendIntoOutage(rank, *link);
      link.reset();
      net.finalize();
      _exit(0);
    }
    Request last = receiveInOutage(rank, *link);
    EXPECT(!pollFor(2500ms, [&] { return last.poll(); }));
    admitIncomingPackets();
    last.wait();
  });
}

// The peer's host then acknowledges a ping a moment before its process answers, which looks like a stopped
// peer.
TEST_CASE("an orderly close goes on waiting if the control socket returns first", "[tcp][netns]") {
  runHosts({}, [](Rank& rank, Net& net) {
    const ControlSockets control(rank, net);
    std::optional<Duplex> link(std::in_place, net, rank.peer());
    if (rank.index() == 0) {
      sendIntoOutage(rank, *link);
      link.reset();
      net.finalize();
      _exit(0);
    }
    Request last = receiveInOutage(rank, *link);
    EXPECT(!pollFor(1300ms, [&] { return last.poll(); }));
    runShell("nft 'flush chain inet cut in; add rule inet cut in " + control.dataPackets() + " drop'");
    EXPECT(!pollFor(1200ms, [&] { return last.poll(); }));
    admitIncomingPackets();
    last.wait();
  });
}

TEST_CASE("a close that cannot deliver within the peer timeout says so", "[tcp][netns]") {
  checkDocumented(runHosts(kShortTimeout, [](Rank& rank, Net& net) {
    Duplex link(net, rank.peer());
    if (rank.index() == 0) {
      sendIntoOutage(rank, link);
      dropIncomingPackets();
      const Stopwatch watch;
      link.sender.close();
      EXPECT_LE(watch.elapsed(), longestToFail());
      rank.expectWarning({"may not have received the last messages", show(rank.pid(1))});
    } else {
      EXPECT_EQ(receiveInOutage(rank, link).outcome(), ncclRemoteError);
      rank.expectWarning({"lost ", show(rank.pid(0))});
    }
    rank.barrier();
  }));
}

TEST_CASE("a close whose last message is lost to a reset says so, and takes no live peer for ended",
          "[tcp][netns]") {
  const auto [resetsControl, hostAnswers] =
      GENERATE(table<bool, bool>({{false, true}, {true, true}, {true, false}}));
  CAPTURE(resetsControl, hostAnswers);
  checkDocumented(runHosts({}, [&](Rank& rank, Net& net) {
    const ControlSockets control(rank, net);
    Duplex link(net, rank.peer());
    if (rank.index() == 0) {
      sendIntoOutage(rank, link);
      if (resetsControl) resetSockets(control.descriptors());
      resetSockets(control.dataDescriptors());
      link.sender.close();
      rank.expectWarning({"may not have received the last messages", "UCX reports"});
    } else {
      receiveInOutage(rank, link, hostAnswers ? control.dataPackets() : "");
      rank.allowWarnings();
    }
    rank.barrier();
  }));
}

TEST_CASE("a close says nothing of its last message if the peer has exited", "[tcp][netns]") {
  enum class Exit { BeforeTheClose, LateInTheClose, ListenerLast, ControlSocketLast };
  const Exit when =
      GENERATE(Exit::BeforeTheClose, Exit::LateInTheClose, Exit::ListenerLast, Exit::ControlSocketLast);
  CAPTURE(when);
  runHosts({}, [&](Rank& rank, Net& net) {
    const ControlSockets control(rank, net);
    Duplex link(net, rank.peer());
    if (rank.index() == 1) {
      receiveInOutage(rank, link, control.dataPackets());
      rank.waitToBeKilled();
    }
    sendIntoOutage(rank, link);
    const bool isSlow = when == Exit::ListenerLast || when == Exit::ControlSocketLast;
    if (isSlow) {
      rank.freeze(1);
      if (when == Exit::ListenerLast) resetSockets(control.descriptors());
      resetSockets(control.dataDescriptors());
    }
    std::jthread killer([&] {
      if (when != Exit::BeforeTheClose) sleepFor(isSlow ? 350ms : 1600ms);
      rank.kill(1);
    });
    if (when == Exit::BeforeTheClose) killer.join();
    link.sender.close();
    EXPECT(logged(NCCL_LOG_WARN).empty());
  });
}

TEST_CASE("a close says nothing of a peer that has exited while the control socket was timed out",
          "[tcp][netns]") {
  runHosts(kShortTimeout, [](Rank& rank, Net& net) {
    const ControlSockets control(rank, net);
    Duplex link(net, rank.peer());
    link.exchange(steadyPlan(2, 100));
    if (rank.index() == 0) {
      control.dropTheirPackets();
      sleepFor(3500ms);
    }
    rank.barrier();
    if (rank.index() == 1) {
      receiveInOutage(rank, link, control.dataPackets());
      rank.waitToBeKilled();
    }
    sendIntoOutage(rank, link);
    admitIncomingPackets();  // first, since a busy machine may take longer for it than the close waits
    rank.kill(1);
    link.sender.close();
    EXPECT(logged(NCCL_LOG_WARN).empty());
  });
}

TEST_CASE("no socket has a clock but the peer timeout", "[tcp][netns]") {
  runHosts({{"NCCL_NET_UCX_PEER_TIMEOUT", "120"}}, [](Rank& rank, Net& net) {
    const ControlSockets control(rank, net);
    const Plan plan = steadyPlan(4, kMiB);
    Duplex link(net, rank.peer(), plan.slots);
    link.exchange(plan);
    EXPECT(!control.descriptors().empty() && !control.dataDescriptors().empty());
    for (const int socket : control.descriptors())
      EXPECT_EQ(optionOf(socket, IPPROTO_TCP, TCP_USER_TIMEOUT), 120'000);
    for (const int socket : control.dataDescriptors()) {
      EXPECT_EQ(optionOf(socket, SOL_SOCKET, SO_KEEPALIVE), 0);
      EXPECT_EQ(optionOf(socket, IPPROTO_TCP, TCP_USER_TIMEOUT), 0);
    }
    rank.barrier();
  });
}

// Any keepalive that is left on would give up within two seconds.
TEST_CASE("an outage within the peer timeout is ridden out, whatever the keepalive settings",
          "[tcp][netns][control]") {
  const Plan plan = steadyPlan(40, kMiB);
  const Variables settings{{"NCCL_NET_UCX_PEER_TIMEOUT", "120"},
                           {"UCX_TCP_KEEPIDLE", "1s"},
                           {"UCX_TCP_KEEPINTVL", "1s"},
                           {"UCX_TCP_KEEPCNT", "1"}};
  runHosts(settings, [&](Rank& rank, Net& net) {
    runShell("cd /proc/sys/net/ipv4; for name in time intvl probes; do echo 1 >tcp_keepalive_$name; done");
    Duplex link(net, rank.peer(), plan.slots);
    Stream stream = rank.index() == 0 ? Stream(link.sender, plan) : Stream(link.receiver, plan);
    warmUp(stream);
    dropIncomingPackets();
    EXPECT(!pollFor(2800ms, [&] { return stream.advance(); }));
    admitIncomingPackets();
    stream.finish();
    link.exchange(steadyPlan(4, kMiB));
    rank.barrier();
  });
}

// The control socket's keepalive is due after 3 s, so its time runs out 6.5 s into the outage.
TEST_CASE("an outage of nearly the peer timeout is ridden out, whenever it begins", "[tcp][netns][control]") {
  runHosts({{"NCCL_NET_UCX_PEER_TIMEOUT", "9"}}, [](Rank& rank, Net& net) {
    // The kernel ends the outage, on time however busy the machine is.
    runShell("nft 'add table inet cut; add set inet cut sources { type ipv4_addr; flags timeout; }'");
    dropIncomingPackets("ip saddr @sources");
    Duplex link(net, rank.peer());
    link.exchange(steadyPlan(2, 100));
    sleepFor(2500ms);
    if (rank.index() == 1) {
      runShell("nft 'add element inet cut sources { " + railAddress(0, 0) + " timeout 8500ms }'");
      sleepFor(8500ms);
    }
    rank.barrier();
    link.exchange(steadyPlan(2, 100));
    rank.barrier();
  });
}

TEST_CASE("a data path that passes nothing, or only small packets, is an error in time", "[tcp][netns]") {
  const bool smallOnesPass = GENERATE(false, true);
  const size_t size = GENERATE(4 * kKiB, kMiB);
  CAPTURE(smallOnesPass, size);
  const Plan plan = steadyPlan(100000, size, 4);
  checkDocumented(runHosts(kShortTimeout, [&](Rank& rank, Net& net) {
    const ControlSockets control(rank, net);
    Duplex link(net, rank.peer(), plan.slots);
    link.exchange(steadyPlan(4, size, 4));
    sleepFor(300ms);  // for the acknowledgements, or a path would stall before the fault is complete
    rank.barrier();
    dropIncomingPackets(smallOnesPass ? "meta length gt 1400" : control.dataPackets());
    rank.barrier();
    const Stopwatch watch;
    EXPECT_EQ((rank.index() == 0 ? Stream(link.sender, plan) : Stream(link.receiver, plan)).outcome(),
              ncclRemoteError);
    EXPECT_LE(watch.elapsed(), longestToFail());
    // The side that finds out first tells the other.
    rank.expectWarning({"lost ", show(rank.pid(rank.peer())), railName(0),
                        smallOnesPass ? "check the MTU" : "its process answers, but nothing has passed"});
    rank.barrier();
  }));
}

TEST_CASE("a reset of the control socket alone harms nothing", "[tcp][netns]") {
  const bool busy = GENERATE(false, true);
  CAPTURE(busy);
  const Plan plan = steadyPlan(4, 256 * kKiB);
  runHosts({}, [&](Rank& rank, Net& net) {
    const ControlSockets control(rank, net);
    Duplex link(net, rank.peer(), plan.slots);
    link.exchange(plan);
    rank.barrier();
    if (rank.index() == 0) {
      EXPECT(!control.descriptors().empty());
      resetSockets(control.descriptors());
    }
    busy ? exchangeFor(1500ms, rank, link, plan) : sleepFor(1500ms);
    link.exchange(plan);
    EXPECT(!control.descriptors().empty());
    expectControlSocketWorks(rank, net, link);
  });
}

TEST_CASE("an outage of the control socket alone harms nothing, however long", "[tcp][netns]") {
  const Plan plan = steadyPlan(4, 256 * kKiB);
  runHosts(kShortTimeout, [&](Rank& rank, Net& net) {
    const ControlSockets control(rank, net);
    Duplex link(net, rank.peer(), plan.slots);
    link.exchange(plan);
    rank.barrier();
    control.dropTheirPackets();
    waitUntil("the control sockets to time out",
              [&] { return sleepFor(20ms), control.descriptors().empty(); });
    sleepFor(1200ms);
    exchangeFor(1500ms, rank, link, plan);
    admitIncomingPackets();
    waitUntil("a new control socket", [&] { return sleepFor(20ms), !control.descriptors().empty(); });
    rank.barrier();
    expectControlSocketWorks(rank, net, link);
  });
}

// One end of a veth pair loses its carrier when the other is set down.
TEST_CASE("a host whose port has no carrier says so, and does not blame its peer", "[tcp][netns]") {
  const Plan plan = endlessPlan();
  checkDocumented(runHosts(kShortTimeout, [&](Rank& rank, Net& net) {
    Duplex link(net, rank.peer(), plan.slots);
    net.listenFor(rank.peer());
    const auto handle = rank.hear<Handle>(rank.peer());
    Stream stream = rank.index() == 0 ? Stream(link.sender, plan) : Stream(link.receiver, plan);
    warmUp(stream);
    if (rank.index() == 1) runShell("ip link set rail0 down");
    const Stopwatch watch;
    EXPECT_EQ(stream.outcome(), ncclSystemError);
    EXPECT_LE(watch.elapsed(), longestToFail());
    EXPECT(!containsAll(rank.expectWarning({"this host", "rail0 has no carrier"}), {"lost "}));
    EXPECT_EQ(net.connectFailure(handle), ncclSystemError);
    rank.expectWarning({"cannot connect", "this host", "rail0 has no carrier"});
    rank.barrier();
  }));
}

}  // namespace nccl_ucx::test
