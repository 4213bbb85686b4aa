// Failover under seeded faults. Every run checks every byte, and that no put lands in a buffer that has been
// given back. A record that came twice would be refused, and fail the run.
#include "simulation/seeds.h"

namespace nccl_ucx::test::sim {
namespace {

void strike(const Run& run) {
  Network& network = run.network;
  const auto port = static_cast<int>(run.dice.below(run.setup.links()));
  switch (run.dice.below(10)) {
    case 0:
      return network.reset(port);
    case 1:
      network.breakEndpoint();
      return;
    case 2:
      return network.resetControlSockets();
    case 3:
      return network.cut(port, run.dice.pick({Cut::FromFirst, Cut::FromSecond, Cut::LargePackets}));
    case 4:
    case 5:
    case 6:
      return network.cut(port);
    case 7: {
      Runner& process = run.job.host(run.dice.flip()).runner;
      process.stop();
      return network.timeline.after(1ms * run.dice.below(1500), [&] { process.resume(); });
    }
    default:
      return network.mend(port);
  }
}

// Faults strike traffic, and the frames of the moves that they cause. Some links stay dead, but never all.
void runFaults(
    const Run& run, const std::function<void()>& meanwhile = [] {}) {
  Job& job = run.job;
  run.network.onFrame = [&](const oob::Frame& frame) {
    const auto* address = std::get_if<oob::EndpointAddress>(&frame);
    if (address && address->epoch > 0 && run.dice.below(40) == 0)
      job.timeline().after({}, [&] { strike(run); });
  };
  for (size_t left = 1 + run.dice.below(4); left > 0; --left) {
    job.connect(run.dice.flip(), 1 + run.dice.below(15), run.dice.below(run.setup.workers));
    run.passAWhile();
    strike(run);
    run.network.refusesEndpoints = run.dice.below(4) == 0;
    job.pass(1ms * run.dice.below(run.dice.pick({10, 1000, 4000})));
    run.network.refusesEndpoints = false;
    meanwhile();
  }
  run.network.onFrame = nullptr;
  job.pass(1ms);
  const size_t spared = run.dice.below(run.setup.links());
  for (int port = 0; port < run.setup.links(); ++port) {
    if (port == static_cast<int>(spared) || run.dice.flip()) run.network.mend(port);
  }
}

// Returns the bytes that the port carries for two more connections.
size_t carriedBy(const Run& run, int port) {
  Job& job = run.job;
  const size_t before = run.network.bytesCarriedBy(port);
  for (int i = 0; i < 2; ++i) job.connect(0, 4);
  run.expectAllDone(1s + 25 * 250ms);
  return run.network.bytesCarriedBy(port) - before;
}

bool isAllHome(Job& job) {
  return std::ranges::all_of(job.streams().front().sender->rails(),
                             [](const proto::Rail* rail) { return rail->position().isHome(); });
}

}  // namespace

TEST_CASE("under any schedule of faults that spares a link, every message arrives once", "[schedules]") {
  forEachSeed(
      [](const Run& run) {
        runFaults(run);
        run.expectAllDone();
        run.closeAll();
      },
      {withFailover});
}

TEST_CASE("a put that takes several turns is made again from where it broke") {
  forEachSeed(
      [](const Run& run) {
        Job& job = run.job;
        job.connect(0, 1);
        for (int faults = 0; faults < 3; ++faults) {
          const size_t wanted = run.network.bytesCarriedBy(0) + (1 << 20);
          job.runUntil([&] { return run.network.bytesCarriedBy(0) >= wanted || job.run({}); });
          run.network.reset(0);
        }
        run.network.cut(run.dice.flip());
        run.expectAllDone();
      },
      {withSpareLink, withMessagesUpTo(14 << 20)}, 15);
}

TEST_CASE("a link that drops only large packets never ends a job that has another") {
  forEachSeed(
      [](const Run& run) {
        Job& job = run.job;
        for (int port = 0; port + 1 < run.setup.links(); ++port) run.network.cut(port, Cut::LargePackets);
        for (int round = 0; round < 20; ++round) {
          job.connect(0, 2);
          run.expectAllDone();
          job.pass(15s);
        }
      },
      {withSpareLink}, 10);
}

TEST_CASE(
    "traffic finds the one link of three that passes large packets, though it is called home meanwhile") {
  forEachSeed(
      [](const Run& run) {
        Job& job = run.job;
        for (const int port : {0, 1}) run.network.cut(port, Cut::LargePackets);
        job.connect(0, 2);
        run.expectAllDone();
      },
      {onRc, [](Dice&, Setup& setup) { setup.ports = 3; }, withFailover}, 10);
}

TEST_CASE("closes and aborts during faults hang nothing, and let no late write land") {
  forEachSeed(
      [](const Run& run) {
        Job& job = run.job;
        runFaults(run,
                  [&] { job.close(job.streams()[run.dice.below(job.streams().size())], run.dice.flip()); });
        ensure(job.run(run.longEnough()), "the job hangs");
        run.closeAll();
      },
      {withFailover});
}

TEST_CASE("an orderly close while a link dies delivers all that was called sent") {
  forEachSeed(
      [](const Run& run) {
        Job& job = run.job;
        Stream& stream = job.connect(0, 1 + run.dice.below(10));
        run.passAWhile();
        run.network.cut(0);
        job.runUntil([&] { return stream.sending.outcome != Outcome::Running; });
        job.finalize(0);
        job.exit(0);
        run.expectAllDone();
      },
      {withSpareLink});
}

// What the cut has held up lands when it is mended, long after the buffers have been given back.
TEST_CASE(
    "a rail leaves a dead link in 2 s, behind a proxy too, and returns in 10 s, and the late writes do no "
    "harm") {
  forEachSeed(
      [](const Run& run) {
        Job& job = run.job;
        const Stream& first = job.connect(0, 25);
        job.runUntil([&] { return first.sender != nullptr; });
        run.network.hasProxies = run.dice.flip();
        run.passAWhile();
        run.network.cut(0);
        job.connect(0, 1);
        ensure(job.runUntil([&] { return !isAllHome(job); }) <= 2s, "the move is late");
        run.expectAllDone(10s);
        job.pass(run.dice.pick({1s, 5s, 40s}));
        ensure(carriedBy(run, 0) == 0, "a dead link carries");
        ensure(!run.hasWarned("from port1"), "a sound link is blamed");
        run.network.mend(0);
        ensure(job.runUntil([&] { return isAllHome(job); }) <= 10s, "the return is late");
        ensure(carriedBy(run, 0) > 0, "the link is not used again");
      },
      {withSpareLink});
}

TEST_CASE("a distant rail leaves a dead link too, and returns") {
  forEachSeed(
      [](const Run& run) {
        run.establish();
        run.network.cut(0);
        run.connectSome();
        run.expectAllDone();
        run.job.connect(0, 1);
        run.job.runUntil([&] { return !isAllHome(run.job); });
        run.network.mend(0);
        ensure(run.job.runUntil([&] { return isAllHome(run.job); }) < 10s + 20 * run.setup.roundTrip,
               "the return is late");
        run.expectAllDone();
      },
      {withSpareLink, farApart}, 4);
}

TEST_CASE("a link that keeps flapping is held down for longer") {
  forEachSeed(
      [](const Run& run) {
        Job& job = run.job;
        run.establish();
        std::vector<Duration> holds;
        for (int flap = 0; flap < 4; ++flap) {
          run.network.cut(0);
          job.connect(0, 1);
          job.runUntil([&] { return !isAllHome(job); });
          run.network.mend(0);
          holds.push_back(job.runUntil([&] { return isAllHome(job); }));
          run.expectAllDone(10s);
        }
        ensure(holds.front() < 6s && holds.back() >= 16s, "the hold-down does not grow");
      },
      {withSpareLink});
}

TEST_CASE("under failover a stopped peer causes no move") {
  forEachSeed(
      [](const Run& run) {
        Job& job = run.job;
        run.connectSome();
        run.passAWhile();
        Runner& process = job.host(run.dice.flip()).runner;
        process.stop();
        job.pass(run.dice.pick({1s, 5s, 70s}));
        process.resume();
        run.expectAllDone();
        for (const proto::Rail* rail : job.streams().front().sender->rails())
          ensure(rail->position().epoch == 0, "a rail has moved");
      },
      {withFailover});
}

TEST_CASE("under failover a dead peer, or no link at all, is still an error in time") {
  forEachSeed(
      [](const Run& run) {
        Job& job = run.job;
        run.connectSome();
        run.passAWhile();
        const Stream& last = job.connect(0, 50);
        job.runUntil([&] { return last.sender != nullptr; });
        const bool exits = run.dice.flip();
        if (exits) job.kill(0);
        for (int port = 0; !exits && port < run.setup.links(); ++port) run.network.cut(port);
        ensure(job.run(exits ? 3s : run.longestToFail()), "a request hangs");
        ensure(last.receiving.outcome == Outcome::Failed, "no error came");
      },
      {withFailover});
}

}  // namespace nccl_ucx::test::sim
