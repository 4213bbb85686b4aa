// Closes, aborts and exits.
#include "simulation/seeds.h"

namespace nccl_ucx::test::sim {
namespace {

// Its sends have been called done, and the network has been cut before they could arrive.
Stream& sentIntoOutage(const Run& run) {
  if (run.dice.flip()) run.job.connect(1, 1);  // so each host has dialled the other
  Stream& stream = run.job.connect(0, 60);
  run.job.runUntil([&] { return stream.sending.done + 5 >= stream.sending.slots.size(); });
  run.cutAll();
  run.job.pass(500ms);
  reachedIf(stream.sending.outcome == Outcome::Done && stream.receiving.outcome == Outcome::Running);
  reachedIf(&stream == &run.job.streams().front() ||
            run.job.streams().front().receiving.outcome == Outcome::Done);
  return stream;
}

void withSmallMessages(Dice& /*dice*/, Setup& setup) {
  setup.largest = 300;
  setup.settings.eagerWindow = 1 << 20;
}

}  // namespace

TEST_CASE("an abort stops all writes, and spares the other connections") {
  forEachSeed([](const Run& run) {
    Stream& aborted = run.job.connect(0, 25);
    run.connectSome();
    run.job.runUntil([&] { return aborted.sender != nullptr; });
    run.passAWhile();
    const bool bySender = run.dice.flip();
    run.job.close(aborted, bySender);
    ensure(run.job.run(run.longEnough()), "the job hangs");
    if (bySender) aborted.expectSentToHaveArrived();
    run.job.close(aborted, !bySender);
    run.expectAllDone();
  });
}

TEST_CASE("after an abort towards a stopped peer, the same workers connect again") {
  forEachSeed([](const Run& run) {
    Stream& aborted = run.job.connect(run.dice.flip(), 25);
    run.job.runUntil([&] { return aborted.sender != nullptr; });
    run.passAWhile();
    run.job.host(1).runner.stop();
    run.job.close(aborted, aborted.from == 0);
    run.job.pass(2s);
    ensure(aborted.end(aborted.from == 0).outcome == Outcome::Closed, "the abort takes too long");
    run.job.host(1).runner.resume();
    run.passAWhile();
    run.job.close(aborted, aborted.from != 0);
    run.job.pass(1ms * run.dice.below(500));
    run.job.runUntil([&] { return aborted.end(aborted.from != 0).outcome == Outcome::Closed; });
    run.connectSome();
    run.expectAllDone();
  });
}

TEST_CASE("all the closes and the exit of an abort take under 2 s, whatever has become of the peer") {
  forEachSeed(
      [](const Run& run) {
        for (int round = 0; round < 3; ++round) run.connectSome();
        for (size_t worker = 0; worker < run.setup.workers; ++worker) run.job.connect(1, 300, worker);
        run.job.runUntil([&] { return run.job.streams().back().receiving.done > 0; });
        run.network.hasProxies = run.dice.flip();
        const size_t fate = run.dice.below(3);
        fate == 0 ? run.cutAll() : fate == 1 ? run.cutLinks() : run.job.host(1).runner.stop();
        run.job.pass(1ms * run.dice.below(run.dice.pick({1, 2000})));
        ensure(run.job.finalize(0) + run.job.exit(0) < 2s, "the abort takes too long");
      },
      {perhapsWithFailover, byDefault, withMessagesUpTo(100000)}, 4);
}

TEST_CASE("an abort waits once for a dead link, though its peers answer on their control sockets") {
  forEachSeed(
      [](const Run& run) {
        for (size_t worker = 0; worker < run.setup.workers; ++worker) run.job.connect(1, 2000, worker);
        for (const Stream& stream : run.job.streams())
          run.job.runUntil([&] { return stream.receiving.done > 0; });
        run.cutLinks();
        run.passAWhile();
        ensure(run.job.finalize(0) + run.job.exit(0) < 2s, "the abort takes too long");
      },
      {onRc, byDefault, withMessagesUpTo(1000), [](Dice&, Setup& setup) { setup.workers = 4; }}, 4);
}

TEST_CASE("a job that waits for the last messages of a peer that has left, behind a dead link, says so") {
  forEachSeed(
      [](const Run& run) {
        const Stream& stream = run.job.connect(1, 300);
        run.job.runUntil([&] { return stream.receiving.done > 0; });
        run.cutLinks();
        run.job.finalize(1);
        run.job.exit(1);
        run.job.pass(15s);
        reachedIf(stream.receiving.outcome == Outcome::Running);
        ensure(run.hasWarned("waiting for host1"), "it waits in silence");
      },
      {onTcp, byDefault, withMessagesUpTo(100)}, 4);
}

TEST_CASE("what was called sent arrives, however the sender then ends", "[schedules]") {
  forEachSeed(
      [](const Run& run) {
        run.connectSome();
        run.passAWhile();
        // It loses a packet or two.
        if (run.dice.flip()) {
          run.network.cut(0, Cut::FromFirst);
          run.network.timeline.after(run.dice.pick({50ms, 250ms}), [&] { run.network.mend(0); });
          run.passAWhile();
        }
        const size_t how = run.dice.below(4);
        if (how >= 2) run.job.finalize(0);
        how % 2 == 0 ? run.job.kill(0) : void(run.job.exit(0));
        ensure(run.job.run(4s), "the loss is not reported in time");
        for (const Stream& stream : run.job.streams()) {
          if (stream.from == 0) stream.expectSentToHaveArrived();
        }
      },
      {perhapsWithFailover});
}

TEST_CASE("a receiver that takes its last message and ends does not fail its sender") {
  forEachSeed([](const Run& run) {
    const Stream& stream = run.job.connect(0, 1 + run.dice.below(10));
    run.job.runUntil([&] { return stream.receiving.outcome == Outcome::Done; });
    // Only TCP's and RC's own acknowledgements outlive a process.
    if (run.setup.fabric == Fabric::Ud || run.dice.flip()) run.job.finalize(1);
    run.job.exit(1);
    run.expectAllDone();
    run.job.finalize(0);
    ensure(run.log.warnings.empty(), "it warns");
  });
}

TEST_CASE("a worker outlives its last close, and exit waits for it, until an outage with resets has ended") {
  forEachSeed(
      [](const Run& run) {
        sentIntoOutage(run);
        run.network.reset(0);
        run.network.timeline.after(run.dice.pick({3s, 40s}), [&] { run.mendAll(); });
        if (run.dice.flip()) ensure(run.job.finalize(0) < 2s, "the close takes too long");
        if (run.dice.flip()) run.job.exit(0);
        run.expectAllDone();
      },
      {onTcp, withSmallMessages, perhapsWithFailover, byDefault}, 4);
}

TEST_CASE("exit gives up at the peer timeout, and says what may be lost") {
  forEachSeed(
      [](const Run& run) {
        sentIntoOutage(run);
        const Duration waited = run.job.exit(0);
        ensure(waited > run.setup.peerTimeout() - 1s && waited < run.setup.peerTimeout() + 1s, "wrong wait");
        ensure(run.hasWarned("may not have received"), "it says nothing");
      },
      {onTcp, withSmallMessages}, 4);
}

TEST_CASE("nothing is said of a last message whose receiver has ended") {
  forEachSeed(
      [](const Run& run) {
        sentIntoOutage(run);
        run.network.timeline.after(1ms * run.dice.below(3000), [&] {
          run.job.kill(1);
          run.mendAll();
        });
        run.job.finalize(0);
        run.job.exit(0);
        ensure(run.log.warnings.empty(), "it warns");
      },
      {onTcp, withSmallMessages, byDefault}, 4);
}

TEST_CASE("exit does not wait for a stopped peer, which still gets what was sent") {
  forEachSeed(
      [](const Run& run) {
        Stream& stream = run.job.connect(0, 60);
        run.job.runUntil([&] { return stream.sending.done + 5 >= stream.sending.slots.size(); });
        run.job.host(1).runner.stop();
        run.job.pass(500ms);
        reachedIf(stream.sending.outcome == Outcome::Done);
        if (run.dice.flip()) ensure(run.job.finalize(0) < 2s, "the close takes too long");
        ensure(run.job.exit(0) < 2s, "the exit takes too long");
        run.job.pass(run.dice.pick({0s, 20s}));
        run.job.host(1).runner.resume();
        run.expectAllDone();
      },
      {withSmallMessages,
       [](Dice& dice, Setup& setup) {
         setup.fabric = dice.pick({Fabric::Tcp, Fabric::Rc});
       }},
      2);
}

}  // namespace nccl_ucx::test::sim
