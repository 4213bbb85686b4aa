// When a job goes on, when it is warned, and when and why it fails.
#include "simulation/seeds.h"

namespace nccl_ucx::test::sim {
namespace {

// A connection whose handshake is through, and whose traffic has yet to begin.
Stream& justConnected(const Run& run, int from, size_t messages) {
  Stream& stream = run.job.connect(from, messages);
  run.job.runUntil([&] { return stream.sender != nullptr; });
  return stream;
}

size_t linesIn(const std::string& text) {
  return std::ranges::count(text, '\n');
}

}  // namespace

TEST_CASE("a stopped peer, a short outage or a lost control socket costs nothing") {
  forEachSeed([](const Run& run) {
    run.connectSome();
    run.passAWhile();
    Process& host = run.job.host(run.dice.flip());
    Runner& stopped = run.dice.flip() ? host.runner : host.workers[0].nics.thread;
    const size_t fault = run.dice.below(5);
    if (fault == 0) stopped.stop();
    if (fault == 1) run.network.cut(0);
    if (fault == 2) run.network.resetControlSockets();
    if (fault == 3) run.network.forgetControlSockets();
    if (fault == 4) {
      run.job.pass(1s);  // paths need the control socket to open
      run.network.cutControlSockets();
    }
    run.job.pass(fault == 1 ? run.setup.peerTimeout() / 2 : 3 * run.setup.peerTimeout());
    stopped.resume();
    run.mendAll();
    run.connectSome();
    run.expectAllDone();
  });
}

TEST_CASE("a stopped peer is named once, however many communicators wait, and is seldom called") {
  forEachSeed(
      [](const Run& run) {
        for (size_t worker = 0; worker < run.setup.workers; ++worker) run.job.connect(1, 300, worker);
        run.job.runUntil([&] { return run.job.streams().back().receiving.done > 0; });
        run.job.host(1).runner.stop();
        run.job.pass(8s);
        ensure(run.log.warnings.empty(), "the warning comes early");
        run.job.pass(4min);
        ensure(linesIn(run.log.warnings) == 1 && run.hasWarned("host1") && run.hasWarned("it is stopped"),
               "wrong warning");
        ensure(run.job.host(0).control.calls < 32 * run.job.host(1).addresses.size(),
               "its backlog fills with calls");
        run.job.host(1).runner.resume();
        run.expectAllDone();
      },
      {perhapsWithFailover, withMessagesUpTo(100)}, 20);
}

TEST_CASE("a TCP job outlives an outage of minutes, is warned after 10 s, and goes on within seconds") {
  forEachSeed(
      [](const Run& run) {
        run.establish();
        const Stream& stream = justConnected(run, run.dice.flip(), 25);
        run.network.hasProxies = run.dice.flip();
        run.cutAll();
        run.job.pass(8s);
        ensure(run.log.warnings.empty(), "the warning comes early");
        run.job.pass(5s);
        ensure(run.hasWarned("waiting for host0") && run.hasWarned("waiting for host1"),
               "no warning names the peer");
        run.job.pass(run.dice.pick({27s, 270s}));
        const size_t done = stream.receiving.done;
        run.mendAll();
        ensure(run.job.runUntil([&] { return stream.receiving.done > done; }) <
                   (run.network.hasProxies ? 16s : 7s),
               "it is slow to go on");
        run.expectAllDone();
        ensure(linesIn(run.log.warnings) == 2, "each host must warn once");
      },
      {onTcp, byDefault}, 10);
}

TEST_CASE("an outage of nearly the peer timeout is ridden out, whenever it begins") {
  forEachSeed(
      [](const Run& run) {
        run.establish();
        if (run.dice.flip()) justConnected(run, run.dice.flip(), 25);
        run.cutAll();
        run.job.pass(run.setup.peerTimeout() - 5s);
        run.mendAll();
        run.connectSome();
        run.expectAllDone();
      },
      {perhapsWithFailover, [](Dice&, Setup& setup) { setup.settings.peerTimeout = 20s; }}, 4);
}

TEST_CASE("any byte is progress, though one record takes longer than the peer timeout") {
  forEachSeed(
      [](const Run& run) {
        run.network.bytesPerSecond = 5000;
        run.job.connect(0, 3);
        run.expectAllDone(20min);
        ensure(run.log.notes.find("reconnecting") == std::string::npos,
               "a socket that moves data was replaced");
      },
      {onTcp, withMessagesUpTo(150000)}, 10);
}

TEST_CASE("a TCP stream resumes after any number of resets and forgotten sockets", "[schedules]") {
  forEachSeed(
      [](const Run& run) {
        run.network.hasProxies = run.dice.below(4) == 0;
        for (size_t left = 1 + run.dice.below(5); left > 0; --left) {
          run.connectSome();
          run.passAWhile();
          const size_t fault = run.dice.below(6);
          if (fault == 0) run.network.reset(0);
          if (fault == 1) run.network.resetControlSockets();
          if (fault == 2) run.network.forgetControlSockets();
          if (fault == 3) run.network.forgetEndpoint();
          if (fault > 3) run.network.breakEndpoint();
          run.job.pass(1ms * run.dice.below(run.dice.pick({10, 400})));
        }
        run.expectAllDone();
        run.closeAll();
      },
      {onTcp, byDefault});
}

TEST_CASE(
    "behind a firewall that forgets idle sockets, a job that has paused goes on at once, or in seconds") {
  forEachSeed(
      [](const Run& run) {
        const bool isKeptAlive = run.dice.flip();
        Stream& stream = run.job.connect(0, 60);
        run.job.runUntil([&] { return stream.receiving.done > 5; });
        stream.sending.outcome = Outcome::Done;  // so it makes no call
        run.network.idleLimit = isKeptAlive ? 45s : 5s;
        run.job.pass(100s + 1s * run.dice.below(100));
        stream.sending.outcome = Outcome::Running;
        run.expectAllDone(isKeptAlive ? 1400ms : 8000ms);
        ensure(run.log.warnings.empty(), "it warns");
      },
      {onTcp, byDefault, withMessagesUpTo(100000)}, 10);
}

TEST_CASE("a dead process whose host lives is reported at once, behind a proxy too") {
  forEachSeed(
      [](const Run& run) {
        run.network.hasProxies = run.dice.flip();
        run.connectSome();
        const Stream& stream = justConnected(run, run.dice.flip(), 200);
        run.passAWhile();
        run.job.kill(1);
        ensure(run.job.run(3s), "the loss is not reported in time");
        reachedIf((stream.from == 0 ? stream.sending : stream.receiving).outcome == Outcome::Failed);
        ensure(run.hasWarned("its process has ended"), "the wrong cause is given");
      },
      {perhapsWithFailover, byDefault, withMessagesUpTo(20000)}, 2);
}

TEST_CASE("a firewall that rejects the control socket does not make a paused peer a dead one") {
  forEachSeed(
      [](const Run& run) {
        Stream& stream = run.job.connect(0, 300);
        run.job.runUntil([&] { return stream.receiving.done > 100; });
        run.network.rejectsCalls = true;
        run.network.resetControlSockets();
        if (run.setup.fabric == Fabric::Tcp) run.job.host(1).runner.stop();
        run.job.pass(3s);
        run.job.host(1).runner.resume();
        run.expectAllDone();
      },
      {withMessagesUpTo(20000)}, 10);
}

TEST_CASE("a broken endpoint or a dead link ends every request in time") {
  forEachSeed([](const Run& run) {
    run.connectSome();
    run.passAWhile();
    const size_t fault = run.dice.below(3);
    if (fault == 0) run.network.breakEndpoint();
    if (fault > 0) run.network.cut(static_cast<int>(run.dice.below(run.setup.ports)));
    if (fault == 2) run.network.cutControlSockets();
    // The end that gives up first then cannot say so, and the other may hear it on a live rail until it does.
    const bool failsInTurn = fault == 2 && run.setup.ports > 1;
    ensure(run.job.run(run.longestToFail() + (failsInTurn ? run.setup.peerTimeout() : 0s)),
           "a request hangs");
    run.closeAll();
  });
}

TEST_CASE(
    "a dead data path is an error within two seconds of the peer timeout, though the control socket keeps "
    "breaking") {
  forEachSeed(
      [](const Run& run) {
        run.establish();
        run.cutLinks();
        run.job.connect(run.dice.flip(), 1);
        if (run.dice.flip()) {
          for (int second = 1; second < 12; ++second)
            run.network.timeline.after(1s * second, [&] { run.network.resetControlSockets(); });
        }
        ensure(!run.job.run(run.setup.peerTimeout() - 500ms), "the error comes early");
        ensure(run.job.run(2500ms), "the error comes late");
        ensure(run.hasWarned("nothing has passed") && !run.hasWarned("MTU"), "the wrong cause is given");
      },
      {}, 5);
}

TEST_CASE("the MTU is named when small packets pass and large ones do not") {
  forEachSeed(
      [](const Run& run) {
        run.cutLinks(Cut::LargePackets);
        run.job.connect(0, 10);
        ensure(run.job.run(run.setup.peerTimeout() + 3s), "the error comes late");
        reachedIf(run.job.streams().front().receiving.outcome == Outcome::Failed);
        ensure(run.hasWarned("check the MTU"), "the wrong cause is given");
      },
      {[](Dice& dice, Setup& setup) {
         setup.fabric = dice.pick({Fabric::Tcp, Fabric::Rc});
       },
       withMessagesUpTo(600000)},
      10);
}

TEST_CASE("a peer that resets the control socket and cannot be reached is not said to have ended") {
  forEachSeed(
      [](const Run& run) {
        run.establish();
        justConnected(run, 0, 25);
        run.cutAll();
        run.network.resetControlSockets();
        ensure(run.job.run(run.longestToFail()), "a request hangs");
        ensure(run.hasWarned("lost host") && !run.hasWarned("has ended"), "the wrong cause is given");
      },
      {}, 10);
}

TEST_CASE("a peer that exits late in an outage of the control socket is soon known to have ended") {
  forEachSeed(
      [](const Run& run) {
        const Stream& stream = run.establish();
        run.network.cutControlSockets();
        run.job.pass(run.setup.peerTimeout() + 2s);
        stream.sending.session->requireActive();
        run.job.kill(1);
        run.network.mendControlSockets();
        run.job.pass(3s);
        ensure(stream.sender->peer().failure.reason == "its process has ended", "its end goes unseen");
      },
      {}, 10);
}

TEST_CASE("a job that is suspended during a short outage goes on when it is resumed") {
  forEachSeed(
      [](const Run& run) {
        run.establish();
        justConnected(run, 0, 25);
        run.cutAll();
        run.network.resetControlSockets();
        run.job.pass(300ms);
        for (const int host : {0, 1}) run.job.host(host).runner.stop();
        run.job.pass(run.dice.pick({1s, 30s}));
        for (const int host : {0, 1}) run.job.host(host).runner.resume();
        run.job.pass(100ms);
        run.mendAll();
        run.expectAllDone();
      },
      {}, 4);
}

TEST_CASE("connect waits for a stopped listener, and for an unreachable one until the peer timeout") {
  forEachSeed(
      [](const Run& run) {
        const bool isStopped = run.dice.flip();
        isStopped ? run.job.host(1).runner.stop() : run.cutAll();
        const Stream& stream = run.job.connect(0, 1);
        ensure(!run.job.run(run.setup.peerTimeout() - 500ms), "the error comes early");
        run.job.pass(isStopped ? 1min : 1500ms);
        ensure(stream.sending.outcome == (isStopped ? Outcome::Running : Outcome::Failed), "wrong outcome");
        run.job.host(1).runner.resume();
        if (isStopped) run.expectAllDone();
      },
      {perhapsWithFailover}, 10);
}

// As when a slow link's queue has filled, some time after the handshake.
TEST_CASE("a slow link is not lost though its round trip is a third of the peer timeout") {
  forEachSeed(
      [](const Run& run) {
        run.network.bytesPerSecond = 20'000;
        Stream& stream = run.job.connect(0, 4);
        stream.isHeldBack = true;
        run.job.pass(20s);
        run.job.setPeerTimeout(3s);
        stream.isHeldBack = false;
        run.job.runUntil([&] { return stream.sending.outcome != Outcome::Running; });
        ensure(stream.sending.outcome == Outcome::Done, "a link that moves data was lost");
      },
      {onTcp, byDefault, withMessagesUpTo(400'000), [](Dice&, Setup& setup) { setup.roundTrip = 1s; }}, 10);
}

TEST_CASE("paths that are slow to open draw few pings") {
  forEachSeed(
      [](const Run& run) {
        int pings = 0;
        run.network.onFrame = [&](const oob::Frame& frame) {
          pings += std::holds_alternative<oob::Ping>(frame);
        };
        run.network.cut(0);
        run.job.connect(0, 1);
        run.job.pass(20s);
        ensure(pings > 0 && pings <= 3 * 20, "the wrong number of pings was sent");
        run.network.mend(0);
        run.expectAllDone();
      },
      {byDefault}, 20);
}

}  // namespace nccl_ucx::test::sim
