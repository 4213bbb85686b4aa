// Two hosts, and a network between them that fails in part or for a while.
//
// The cases tagged [control] are run on NCCL's own Socket too, which shows that they ask no more than it
// gives.
#include <netinet/tcp.h>
#include <unistd.h>

#include "faults/control_sockets.h"
#include "faults/traffic.h"
#include "faults/troubleshooting.h"

namespace nccl_ucx::test {
namespace {

const Variables kShortTimeout{{"NCCL_NET_UCX_PEER_TIMEOUT", "2"}};

// With that timeout. Only the simulation checks it exactly.
Seconds longestToFail() {
  return 2s + scaled(1500ms);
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

TEST_CASE("the last message arrives after an outage, however its sender has ended", "[tcp][netns][control]") {
  enum class End { Finalize, Exit, AtOnce, Killed, WithChild };
  const End how = GENERATE(End::Finalize, End::Exit, End::AtOnce, End::Killed, End::WithChild);
  CAPTURE(how);
  runHosts({}, [&](Rank& rank, Net& net) {
    std::optional<Duplex> link(std::in_place, net, rank.peer());
    if (rank.index() == 0) {
      sendIntoOutage(rank, *link);
      // As a data loader's worker, which outlives it.
      if (how == End::WithChild && fork() == 0) rank.awaitEnd(1), _exit(0);
      rank.signal(1);
      if (how == End::Killed) rank.waitToBeKilled();
      if (how == End::Exit) std::exit(0);
      if (how == End::Finalize) link.reset(), net.finalize();
      _exit(0);
    }
    rank.allowWarnings();
    Request last = receiveInOutage(rank, *link);
    rank.await(0);
    // A packet that reaches a socket whose process has gone makes the kernel drop what it holds.
    link->sender.send({8});
    if (how == End::Killed) rank.kill(0);
    if (how != End::Exit) rank.awaitEnd(0);
    EXPECT(!pollFor(300ms, [&] { return last.poll(); }));
    admitIncomingPackets();
    last.wait();
  });
}

TEST_CASE("a new connection's message arrives, though its first packets are lost and its sender has gone",
          "[tcp][netns][control]") {
  runRanks(2, {.environment = {{"NCCL_NET_UCX_FLOWS", "1"}}}, [](Rank& rank) {
    joinByRails(rank);
    keepPeersHost(rank);
    Net net(rank);
    Duplex earlier(net, rank.peer(), {1, 30000});
    earlier.exchange(steadyPlan(1, 30000, 1));
    if (rank.index() == 0) {
      Sender(net.connectTo(1), {1, 30000}).send({30000}).wait();
      _exit(0);
    }
    // Socket's handshake would never pass.
    if (!logged(NCCL_LOG_INFO, {"NET/UCX: "}).empty())
      dropIncomingPackets("tcp flags & psh != 0 meta length < 100");
    Listener listener = net.listenFor(0);
    Receiver(net.accept(listener), {1, 30000}).expect({30000});
  });
}

TEST_CASE("a last message that is lost to a reset is sent again, after finalize too", "[tcp][netns]") {
  const bool resetsControl = GENERATE(false, true);
  CAPTURE(resetsControl);
  runHosts({}, [&](Rank& rank, Net& net) {
    const ControlSockets control(rank, net);
    std::optional<Duplex> link(std::in_place, net, rank.peer());
    if (rank.index() == 0) {
      sendIntoOutage(rank, *link);
      if (resetsControl) resetSockets(control.descriptors());
      resetSockets(control.dataDescriptors());
      const Stopwatch watch;
      link.reset();
      net.finalize();
      EXPECT_LE(watch.elapsed(), scaled(2s));
      return rank.signal(1);
    }
    Request last = receiveInOutage(rank, *link);
    rank.await(0);
    admitIncomingPackets();
    last.wait();
  });
}

TEST_CASE("a last message that cannot be delivered within the peer timeout draws a warning", "[tcp][netns]") {
  checkDocumented(runHosts(kShortTimeout, [](Rank& rank, Net& net) {
    std::optional<Duplex> link(std::in_place, net, rank.peer());
    if (rank.index() == 0) {
      sendIntoOutage(rank, *link);
      dropIncomingPackets();
      const Stopwatch watch;
      link.reset();
      net.finalize();
      waitUntil("the warning", [] { return sleepFor(10ms), !logged(NCCL_LOG_WARN).empty(); });
      EXPECT_LE(watch.elapsed(), longestToFail());
      rank.expectWarning({"may not have received the last messages", show(rank.pid(1))});
    } else {
      EXPECT_EQ(receiveInOutage(rank, *link).outcome(), ncclRemoteError);
      rank.expectWarning({"lost ", show(rank.pid(0))});
    }
    rank.barrier();
  }));
}

TEST_CASE("an abort towards an unreachable peer takes under 2 s", "[tcp][netns][control]") {
  const auto [failover, isIdle] =
      GENERATE(table<std::string, bool>({{"off", false}, {"on", false}, {"on", true}}));
  CAPTURE(failover, isIdle);
  runHosts({{"NCCL_NET_UCX_FAILOVER", failover}}, [&](Rank& rank, Net& net) {
    rank.allowWarnings();
    std::optional<Duplex> link(std::in_place, net, rank.peer(), Slots{1, 512 * kKiB});
    link->exchange(steadyPlan(2, 512 * kKiB, 1));
    rank.barrier();
    if (rank.index() == 1) {
      dropIncomingPackets();
      rank.signal(0);
      rank.await(0);
      _exit(0);
    }
    rank.await(1);
    if (!isIdle) {
      link->sender.send({1200}).wait();
      link->receiver.receive({512 * kKiB}).poll();
    }
    const Stopwatch watch;
    link.reset();
    net.finalize();
    EXPECT_LE(watch.elapsed(), scaled(2s));
    rank.signal(1);
    _exit(0);
  });
}

TEST_CASE("by default a job outlives an outage of 40 s, and is warned of it", "[tcp][netns][long]") {
  const Plan plan = steadyPlan(40, kMiB);
  checkDocumented(runHosts({}, [&](Rank& rank, Net& net) {
    Duplex link(net, rank.peer(), plan.slots);
    Stream stream = rank.index() == 0 ? Stream(link.sender, plan) : Stream(link.receiver, plan);
    warmUp(stream);
    dropIncomingPackets();
    EXPECT(!pollFor(40s, [&] { return sleepFor(10ms), stream.advance(); }));
    rank.expectWarning({"waiting for ", show(rank.pid(rank.peer()))});
    admitIncomingPackets();
    stream.finish();
    rank.barrier();
  }));
}

TEST_CASE("a slow link that moves data is not lost, though a message takes longer than the peer timeout",
          "[tcp][netns][control]") {
  const int sockets = GENERATE(1, 16);
  CAPTURE(sockets);
  // TCP starves one of many flows for seconds if the queue cannot hold all their first windows.
  const Variables settings = sockets == 1 ? kShortTimeout
                                          : Variables{{"NCCL_NET_UCX_PEER_TIMEOUT", "3"},
                                                      {"NCCL_SOCKET_NTHREADS", "2"},
                                                      {"NCCL_NSOCKS_PERTHREAD", "8"}};
  const Plan plan = steadyPlan(1, 2 * kMiB, 1);
  runHosts(settings, [&](Rank& rank, Net& net) {
    Duplex link(net, rank.peer(), plan.slots);
    runShell("tc qdisc add dev rail0 root tbf rate 4mbit burst 128k latency 500ms");
    (rank.index() == 0 ? Stream(link.sender, plan) : Stream(link.receiver, plan)).finish();
    rank.barrier();
  });
}

TEST_CASE("a busy stream resumes after its sockets are reset, with no setting", "[tcp][netns]") {
  const Plan plan = randomPlan(testSeed(), 200, kMiB);
  runHosts({}, [&](Rank& rank, Net& net) {
    const ControlSockets control(rank, net);
    Duplex link(net, rank.peer(), plan.slots);
    std::deque<Stream> streams{{link.sender, plan}, {link.receiver, plan}};
    for (size_t next = 20; next < 100; next += 20) {
      waitUntil("more messages",
                [&] { return streams[0].advance(), streams[1].advance() || streams[1].completed() >= next; });
      if (rank.index() == 0) resetSockets(control.dataDescriptors());
    }
    finishAll(streams);
    rank.barrier();
  });
}

TEST_CASE("no data socket has a clock but the peer timeout", "[tcp][netns]") {
  runHosts({{"NCCL_NET_UCX_PEER_TIMEOUT", "120"}}, [](Rank& rank, Net& net) {
    const ControlSockets control(rank, net);
    const Plan plan = steadyPlan(4, kMiB);
    Duplex link(net, rank.peer(), plan.slots);
    link.exchange(plan);
    EXPECT(!control.dataDescriptors().empty());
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

TEST_CASE("a data path that passes nothing, or only small packets, is an error in time", "[tcp][netns]") {
  const bool smallOnesPass = GENERATE(false, true);
  const size_t size = GENERATE(4 * kKiB, 512 * kKiB);
  CAPTURE(smallOnesPass, size);
  const Plan plan = steadyPlan(100000, size, 4);
  checkDocumented(runHosts(kShortTimeout, [&](Rank& rank, Net& net) {
    const ControlSockets control(rank, net);
    Duplex link(net, rank.peer(), plan.slots);
    link.exchange(steadyPlan(4, size, 4));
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
    link.exchange(plan);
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
    // They time out, unless a frame was under way, which the kernel sends again for minutes.
    pollFor(10s, [&] { return sleepFor(20ms), control.descriptors().empty(); });
    link.exchange(plan);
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
