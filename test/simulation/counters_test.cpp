// The live counters, where every byte and every microsecond is known.
#include "simulation/seeds.h"

namespace nccl_ucx::test::sim {
namespace {

using telemetry::LinkState;

constexpr unsigned kCost = 5;

telemetry::Totals totalsOf(const Job& job, int host) {
  telemetry::Totals sum;
  for (const auto& [name, totals] : job.counters(host).ports) sum += totals;
  return sum;
}

// What that host's counters gain in two seconds.
telemetry::Totals watch(Job& job, int host) {
  const telemetry::Totals before = totalsOf(job, host);
  job.pass(2s);
  return totalsOf(job, host) - before;
}

LinkState worstState(const Job& job, int host) {
  LinkState worst = LinkState::Up;
  for (const telemetry::LinkCounters& link : job.counters(host).links) worst = std::max(worst, link.state);
  return worst;
}

}  // namespace

TEST_CASE("the counters add up to what was sent, and stand still in an idle job") {
  forEachSeed(
      [](const Run& run) {
        Job& job = run.job;
        run.connectSome();
        run.expectAllDone();
        std::array<telemetry::Totals, 2> sent;
        for (const Stream& stream : job.streams()) {
          sent[stream.from].sentMessages += stream.sending.slots.size();
          for (const Slot& slot : stream.sending.slots) sent[stream.from].sentBytes += slot.size;
        }
        job.pass(1s);
        for (const int host : {0, 1}) {
          const telemetry::Totals ours = totalsOf(job, host);
          const telemetry::Totals theirs = totalsOf(job, 1 - host);
          ensure(ours.sentBytes == sent[host].sentBytes && theirs.receivedBytes == ours.sentBytes,
                 "wrong bytes");
          ensure(ours.sentMessages == sent[host].sentMessages && theirs.receivedMessages == ours.sentMessages,
                 "wrong messages");
          ensure(ours.sentWireBytes == theirs.receivedWireBytes && ours.sentWireBytes <= ours.sentBytes,
                 "wrong wire bytes");
          ensure(ours.errors + ours.failovers == 0 && worstState(job, host) == LinkState::Up,
                 "a false fault");
        }

        // What an abort leaves undone must not keep a stopwatch running.
        Stream& aborted = job.connect(run.dice.flip(), 25);
        job.runUntil([&] { return aborted.sender != nullptr; });
        run.passAWhile();
        job.close(aborted, run.dice.flip());
        job.pass(2s);
        for (const int host : {0, 1}) ensure(watch(job, host).pendingTime == 0, "an idle job seems to wait");
      },
      {}, kCost);
}

TEST_CASE("the counters tell a dead link from a stopped peer") {
  forEachSeed(
      [](const Run& run) {
        Job& job = run.job;
        job.connect(0, 1);
        run.expectAllDone();
        const bool stopsPeer = run.dice.flip();
        const Stream& stream = job.connect(1, 50);
        job.runUntil([&] { return stream.receiving.done > 0; });
        stopsPeer ? job.host(1).runner.stop() : run.cutLinks();
        job.pass(5s);
        ensure(worstState(job, 0) == (stopsPeer ? LinkState::PeerStopped : LinkState::Stalled),
               "wrong state");
      },
      {byDefault}, kCost);
}

TEST_CASE("a peer that stops before any path is open does not look like a dead link") {
  forEachSeed(
      [](const Run& run) {
        Job& job = run.job;
        const Stream& stream = job.connect(0, 5);
        job.runUntil([&] { return stream.receiver != nullptr; });
        job.host(1).runner.stop();
        job.pass(4s);
        ensure(worstState(job, 0) == LinkState::PeerStopped, "wrong state");
      },
      {byDefault}, kCost);
}

TEST_CASE("a send that the peer is not ready for counts as waiting for the peer") {
  forEachSeed(
      [](const Run& run) {
        Job& job = run.job;
        job.connect(0, 5).receiving.outcome = Stream::Outcome::Done;  // so it posts nothing
        job.pass(2s);
        const telemetry::Totals gained = watch(job, 0);
        ensure(gained.peerWaitTime > 1'400'000 && gained.sendingTime == 0, "the wait is laid on the network");
        const telemetry::PendingRequest oldest = job.counters(0).links.at(0).oldest;
        ensure(oldest.awaited == telemetry::Awaited::PeerReceive && oldest.age > 2'000'000, "wrong request");
        ensure(totalsOf(job, 1).pendingTime == 0, "the late side seems to wait");
      },
      {onRc}, kCost);
}

}  // namespace nccl_ucx::test::sim
