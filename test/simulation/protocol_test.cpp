// The protocol under delays, reordering between paths, and faults. Every run checks every byte, and that no
// put lands in a buffer that has been given back.
#include "simulation/seeds.h"

namespace nccl_ucx::test::sim {
namespace {

using Outcome = Stream::Outcome;

// Whatever the order of the tags, a receive is done if all its messages were called sent.
void expectSentToHaveArrived(const Stream& stream) {
  std::map<int, int> sent;
  for (size_t i = 0; i < stream.sending.done; ++i) ++sent[stream.sending.slots[i].tag];
  size_t due = 0;
  for (const size_t count : stream.groupSizes) {
    for (size_t i = due; i < due + count; ++i) {
      if (--sent[stream.receiving.slots[i].tag] < 0)
        return ensure(stream.receiving.done >= due, "a sent message was lost");
    }
    due += count;
  }
  ensure(stream.receiving.done == due, "a sent message was lost");
}

void plainTcp(Dice& /*dice*/, Setup& setup) {
  setup.fabric = Fabric::Tcp;
  setup.ports = 1;
  setup.parallelPaths = 0;
  setup.direct = setup.gpuDirect = false;
  setup.largest = 100000;
  setup.settings.eagerWindow = 1 << 20;
}

}  // namespace

TEST_CASE("every message arrives whole, however paths delay and overtake each other") {
  forEachSeed([](Dice& dice, Job& job) {
    connectSome(dice, job);
    passAWhile(dice, job);
    connectSome(dice, job);
    expectAllDone(job, kLongEnough);
    closeAll(job);
  });
}

TEST_CASE("over a long round trip a TCP connection takes two sockets") {
  forEachSeed(
      [](Dice&, Job& job) {
        const Stream& stream = job.connect(0, 40);
        expectAllDone(job, kLongEnough);
        const auto carriedBulk = [](const p2p::Path& path) {
          return path.name().role == oob::PathRole::BulkOut && path.hasWritten(p2p::kFirstCount + 1);
        };
        ensure(std::ranges::count_if(stream.sender->rails().front()->paths(), carriedBulk) ==
                   (job.network().roundTrip > 2ms ? 2 : 1),
               "the wrong number of sockets carried data");
      },
      plainTcp, 20);
}

TEST_CASE("a distant sender keeps its credits through a pause, and gives them back once idle") {
  forEachSeed(
      [](Dice&, Job& job) {
        job.network().roundTrip = 200ms;
        const Stream& stream = job.connect(0, 40);
        expectAllDone(job, kLongEnough);
        const auto hasBorrowed = [&] {
          p2p::SendCredits credits = stream.sender->peer().credits;
          return credits.spend(stream.sender->peer().info.credits + 1);
        };
        job.pass(3s);
        ensure(hasBorrowed(), "the window has closed in a short pause");
        job.pass(15s);
        ensure(!hasBorrowed(), "an idle sender keeps the receiver's budget");
      },
      plainTcp, 20);
}

TEST_CASE("paths that are slow to open draw few pings") {
  forEachSeed(
      [](Dice&, Job& job) {
        int pings = 0;
        job.network().onFrame = [&](const oob::Frame& frame) {
          const auto* ping = std::get_if<oob::Ping>(&frame);
          pings += ping && !ping->isAnswer;
        };
        job.network().cut(0);
        job.connect(0, 1);
        job.pass(20s);
        ensure(pings > 0 && pings <= 7, "the wrong number of pings was sent");
        job.network().mend(0);
        expectAllDone(job, kLongEnough);
      },
      [](Dice&, Setup& setup) { setup.settings.peerTimeout = 30s; }, 20);
}

TEST_CASE("an abort stops all writes, and spares the other connections") {
  forEachSeed([](Dice& dice, Job& job) {
    Stream& aborted = job.connect(0, 25);
    connectSome(dice, job);
    passAWhile(dice, job);
    const bool bySender = dice.flip();
    job.close(aborted, bySender);
    ensure(job.run(kLongEnough), "the job hangs");
    if (bySender) expectSentToHaveArrived(aborted);
    job.close(aborted, !bySender);
    expectAllDone(job, kLongEnough);
  });
}

TEST_CASE("after an abort towards a stopped peer, the same workers connect again") {
  forEachSeed([](Dice& dice, Job& job) {
    Stream& aborted = job.connect(dice.flip(), 25);
    passAWhile(dice, job);
    job.network().node(1).stopped = true;
    job.close(aborted, aborted.from == 0);
    job.pass(2s);
    ensure((aborted.from == 0 ? aborted.sending : aborted.receiving).outcome == Outcome::Closed,
           "the abort takes too long");
    job.network().node(1).stopped = false;
    passAWhile(dice, job);
    job.close(aborted, aborted.from != 0);
    connectSome(dice, job);
    expectAllDone(job, kLongEnough);
  });
}

TEST_CASE("what was called sent arrives, though the sender exits without a word") {
  forEachSeed([](Dice& dice, Job& job) {
    connectSome(dice, job);
    passAWhile(dice, job);
    job.exit(0);
    ensure(job.run(3s), "the loss is not reported in time");
    for (const Stream& stream : job.streams()) {
      if (stream.from == 0) expectSentToHaveArrived(stream);
    }
  });
}

TEST_CASE("a broken endpoint or a dead link ends every request in time") {
  forEachSeed([](Dice& dice, Job& job) {
    connectSome(dice, job);
    passAWhile(dice, job);
    const size_t fault = dice.below(3);
    if (fault == 0) job.network().breakEndpoint();
    if (fault > 0) job.network().cut(static_cast<int>(dice.below(job.setup().ports)));
    if (fault == 2) job.network().cutControlSockets();
    // The end that gives up first then cannot say so, and the other may hear it on a live rail until it does.
    const bool failsInTurn = fault == 2 && job.setup().ports > 1;
    ensure(job.run(longestToFail(job) + (failsInTurn ? job.setup().settings.peerTimeout : 0s)),
           "a request hangs");
    closeAll(job);
  });
}

TEST_CASE("a stopped peer, a short outage or a lost control socket costs nothing") {
  forEachSeed([](Dice& dice, Job& job) {
    Network& network = job.network();
    const Clock::duration timeout = job.setup().settings.peerTimeout;
    connectSome(dice, job);
    passAWhile(dice, job);
    const size_t fault = dice.below(4);
    if (fault == 0) network.node(dice.flip()).stopped = true;
    if (fault == 1) network.cut(0);
    if (fault == 2) network.resetControlSockets();
    if (fault == 3) {
      job.pass(1s);  // paths need the control socket to open
      network.cutControlSockets();
    }
    job.pass(fault == 1 ? timeout / 2 : 3 * timeout);
    network.node(0).stopped = network.node(1).stopped = false;
    network.mendControlSockets();
    network.mend(0);
    connectSome(dice, job);
    expectAllDone(job, kLongEnough);
  });
}

// In a one-way outage the end that hears nothing times out first, and its reset gets through.
TEST_CASE("a control socket that is reset late in an outage costs nothing") {
  forEachSeed([](Dice& dice, Job& job) {
    Network& network = job.network();
    const Clock::duration timeout = job.setup().settings.peerTimeout;
    job.connect(dice.flip(), 1);
    job.pass(1s);
    for (int port = 0; port < job.setup().ports; ++port) network.cut(port);
    network.cutControlSockets();
    job.pass(timeout * 2 / 3);
    network.resetControlSockets();
    job.pass(timeout / 4);
    for (int port = 0; port < job.setup().ports; ++port) network.mend(port);
    network.mendControlSockets();
    job.pass(2s);
    job.streams().front().sending.session->requireActive();
    job.streams().front().receiving.session->requireActive();
  });
}

TEST_CASE("a peer that resets the control socket and cannot be reached is not said to have ended") {
  forEachSeed(
      [](Dice&, Job& job) {
        const Stream& stream = job.connect(0, 1);
        job.pass(1s);
        for (int port = 0; port < job.setup().ports; ++port) job.network().cut(port);
        job.network().cutControlSockets();
        job.network().resetControlSockets();
        job.pass(longestToFail(job));
        const std::string& failure = stream.sender->peer().failure;
        ensure(!failure.empty() && failure.find("has ended") == std::string::npos,
               "the wrong cause is given");
      },
      nullptr, 10);
}

TEST_CASE("a peer that exits late in an outage of the control socket is soon known to have ended") {
  forEachSeed(
      [](Dice&, Job& job) {
        const Stream& stream = job.connect(0, 1);
        job.pass(1s);
        job.network().cutControlSockets();
        job.pass(job.setup().settings.peerTimeout + 2s);
        stream.sending.session->requireActive();
        job.exit(1);
        job.network().mendControlSockets();
        job.pass(2200ms);
        ensure(stream.sender->peer().failure.find("has ended") != std::string::npos, "its end goes unseen");
      },
      nullptr, 10);
}

TEST_CASE("a close warns if its peer answered early in an outage, and ended out of reach") {
  forEachSeed(
      [](Dice&, Job& job) {
        const LogTap log;
        const Clock::duration timeout = job.setup().settings.peerTimeout;
        job.connect(0, 1);
        job.pass(1s);
        job.network().cutControlSockets();
        job.pass(timeout + 2s);
        job.network().cut(0);
        Stream& stream = job.connect(0, 1);
        job.pass(timeout / 3 + 2s);
        if (!stream.sender->owesDelivery() || stream.sender->hasRequests()) return;  // not called sent
        stream.sending.session->requireActive();
        job.close(stream, true);
        job.exit(1);
        job.network().mendControlSockets();
        job.pass(2500ms);
        ensure(log.warnings.find("may not have received") != std::string::npos, "the close says nothing");
      },
      [](Dice& dice, Setup& setup) {
        plainTcp(dice, setup);
        setup.largest = 100;
        setup.settings.failover = true;
        setup.settings.peerTimeout = 30s;
      },
      2);
}

TEST_CASE("a close that is suspended just after its peer has exited says nothing") {
  forEachSeed(
      [](Dice&, Job& job) {
        const LogTap log;
        Stream& stream = job.connect(0, 1);
        while (stream.sending.outcome == Outcome::Running) job.timeline().runNext();
        job.exit(1);
        job.close(stream, true);
        while (stream.sender && stream.sender->peer().failure.empty()) job.timeline().runNext();
        const Clock::time_point now = job.timeline().now();
        ensure(!stream.sender || !stream.sending.session->shouldAwaitClose(*stream.sender, now, now + 1h),
               "without ticks, as at exit, the close would never end");
        job.network().node(0).stopped = true;
        job.pass(2s);
        job.network().node(0).stopped = false;
        job.pass(2s);
        ensure(stream.sending.outcome == Outcome::Closed, "the close takes too long");
        ensure(log.warnings.empty(), "the close warns");
      },
      plainTcp, 10);
}

TEST_CASE("a job that is suspended during a short outage goes on when it is resumed") {
  forEachSeed([](Dice& dice, Job& job) {
    Network& network = job.network();
    job.connect(0, 1);
    job.pass(1s);
    for (int port = 0; port < job.setup().ports; ++port) network.cut(port);
    network.cutControlSockets();
    network.resetControlSockets();
    job.pass(300ms);
    network.node(0).stopped = network.node(1).stopped = true;
    job.pass(dice.pick({1s, 30s}));
    network.node(0).stopped = network.node(1).stopped = false;
    job.pass(100ms);  // as long as a new socket may take
    for (int port = 0; port < job.setup().ports; ++port) network.mend(port);
    network.mendControlSockets();
    job.pass(2s);
    job.streams().front().sending.session->requireActive();
    job.streams().front().receiving.session->requireActive();
  });
}

TEST_CASE("a dead data path is an error within a second of the peer timeout") {
  forEachSeed(
      [](Dice& dice, Job& job) {
        job.connect(0, 1);
        job.pass(1s + 1ms * dice.below(1000));
        job.network().cut(0);
        job.connect(dice.flip(), 1);
        ensure(!job.run(job.setup().settings.peerTimeout - 1s), "the error comes early");
        ensure(job.run(2s), "the error comes late");
      },
      nullptr, 10);
}

TEST_CASE("a dead data path is an error even if the control socket keeps breaking") {
  forEachSeed(
      [](Dice&, Job& job) {
        job.connect(0, 1);
        job.pass(1s);
        job.network().cut(0);
        job.connect(0, 1);
        for (int resets = 0; !job.run(3500ms); ++resets) {
          ensure(resets < 15, "a request hangs");
          job.network().resetControlSockets();
        }
      },
      nullptr, 10);
}

TEST_CASE("an orderly close gives up on a stopped peer, after an outage too") {
  forEachSeed([](Dice& dice, Job& job) {
    Stream& stream = job.connect(0, 1 + dice.below(10));
    while (stream.sending.outcome == Outcome::Running) job.timeline().runNext();
    job.network().node(1).stopped = true;
    const Clock::duration outage = dice.pick({0ms, 1500ms});
    job.close(stream, true);
    job.network().cutControlSockets();
    job.pass(outage);
    job.network().mendControlSockets();
    job.pass(outage + 2s);
    ensure(stream.sending.outcome == Outcome::Closed, "the close takes too long");
  });
}

TEST_CASE("an orderly close during an outage waits for it to end") {
  forEachSeed([](Dice& dice, Job& job) {
    Stream& stream = job.connect(0, 1 + dice.below(10));
    while (stream.sending.outcome == Outcome::Running) job.timeline().runNext();
    for (int port = 0; port < job.setup().ports; ++port) job.network().cut(port);
    if (dice.flip()) {
      job.network().cutControlSockets();
    } else {
      // The peer's host takes a ping and its answer is lost, which looks like a stopped peer.
      job.network().onFrame = [&](const oob::Frame&) { job.network().cutControlSockets(); };
    }
    job.close(stream, true);
    // So does a host that takes the pings once the control socket is back, before its process can answer.
    job.timeline().after(dice.pick({1500ms, 2700ms}), [&] {
      job.network().onFrame = nullptr;
      job.network().mendControlSockets();
      job.network().node(1).stopped = true;
      job.timeline().after(1ms * dice.below(300), [&] { job.network().node(1).stopped = false; });
    });
    job.timeline().after(3s, [&] {
      for (int port = 0; port < job.setup().ports; ++port) job.network().mend(port);
    });
    while (stream.sending.outcome != Outcome::Closed) job.timeline().runNext();
    job.exit(0);
    expectAllDone(job, kLongEnough);
  });
}

}  // namespace nccl_ucx::test::sim
