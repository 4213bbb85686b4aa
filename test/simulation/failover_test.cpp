// Failover under seeded faults. Every run checks every byte, and that no put lands in a buffer that has been
// given back. A record that came twice would be refused, and fail the run.
#include "simulation/seeds.h"

namespace nccl_ucx::test::sim {
namespace {

using Cut = Network::Cut;

void withFailover(Dice& dice, Setup& setup) {
  if (setup.fabric == Fabric::Ud) setup.fabric = Fabric::Rc;
  setup.settings.failover = true;
  setup.settings.peerTimeout = 30s;
  setup.hasStandby = setup.ports == 1 && dice.below(4) > 0;
}

void withSpareLink(Dice& dice, Setup& setup) {
  withFailover(dice, setup);
  setup.hasStandby = setup.ports == 1;
}

void strike(Dice& dice, Job& job) {
  Network& network = job.network();
  const auto port = static_cast<int>(dice.below(job.setup().links()));
  switch (dice.below(10)) {
    case 0:
      return network.reset(port);
    case 1:
      network.breakEndpoint();
      return;
    case 2:
      return network.resetControlSockets();
    case 3:
      return network.cut(port, dice.pick({Cut::FromFirst, Cut::FromSecond, Cut::LargePackets}));
    case 4:
    case 5:
    case 6:
      return network.cut(port);
    case 7: {
      Node& node = network.node(dice.flip());
      node.stopped = true;
      return job.timeline().after(1ms * dice.below(1500), [&] { node.stopped = false; });
    }
    default:
      return network.mend(port);
  }
}

// Faults strike traffic, and the frames of the moves that they cause. Some links stay dead, but never all.
void runFaults(
    Dice& dice, Job& job, const std::function<void()>& meanwhile = [] {}) {
  job.network().onFrame = [&](const oob::Frame& frame) {
    const auto* address = std::get_if<oob::EndpointAddress>(&frame);
    if (address && address->epoch > 0 && dice.below(40) == 0)
      job.timeline().after({}, [&] { strike(dice, job); });
  };
  for (size_t left = 1 + dice.below(4); left > 0; --left) {
    job.connect(dice.flip(), 1 + dice.below(15));
    passAWhile(dice, job);
    strike(dice, job);
    job.network().refusesEndpoints = dice.below(4) == 0;
    job.pass(1ms * dice.below(dice.pick({10, 1000, 4000})));
    job.network().refusesEndpoints = false;
    meanwhile();
  }
  job.network().onFrame = nullptr;
  job.pass(1ms);
  const size_t spared = dice.below(job.setup().links());
  for (int port = 0; port < job.setup().links(); ++port) {
    if (port == static_cast<int>(spared) || dice.flip()) job.network().mend(port);
  }
}

// Returns the bytes that the port carries for two more connections.
size_t carriedBy(Job& job, int port) {
  const size_t before = job.network().bytesCarriedBy(port);
  for (int i = 0; i < 2; ++i) job.connect(0, 4);
  expectAllDone(job, 1s + 25 * 250ms);
  return job.network().bytesCarriedBy(port) - before;
}

bool isAllHome(Job& job) {
  return std::ranges::all_of(job.streams().front().sender->rails(),
                             [](const p2p::Rail* rail) { return rail->position().isHome(); });
}

// Returns how long it took.
Clock::duration runUntil(Job& job, const std::function<bool()>& holds) {
  const Clock::time_point start = job.timeline().now();
  while (!holds()) {
    ensure(job.timeline().now() - start < 5min, "it never happens");
    job.timeline().runNext();
  }
  return job.timeline().now() - start;
}

}  // namespace

TEST_CASE("under any schedule of faults that spares a link, every message arrives once", "[schedules]") {
  forEachSeed(
      [](Dice& dice, Job& job) {
        runFaults(dice, job);
        expectAllDone(job, kLongEnough);
        closeAll(job);
      },
      withFailover);
}

TEST_CASE("a put that takes several turns is made again from where it broke") {
  const auto withHugeMessages = [](Dice& dice, Setup& setup) {
    withSpareLink(dice, setup);
    setup.largest = 14 << 20;
  };
  forEachSeed(
      [](Dice& dice, Job& job) {
        job.connect(0, 1);
        for (int faults = 0; faults < 3; ++faults) {
          const size_t wanted = job.network().bytesCarriedBy(0) + (1 << 20);
          runUntil(job, [&] { return job.network().bytesCarriedBy(0) >= wanted || job.run({}); });
          job.network().reset(0);
        }
        job.network().cut(dice.flip());
        expectAllDone(job, kLongEnough);
      },
      withHugeMessages, 15);
}

TEST_CASE("a link that drops only large packets never ends a job that has another") {
  forEachSeed(
      [](Dice&, Job& job) {
        for (int port = 0; port + 1 < job.setup().links(); ++port) job.network().cut(port, Cut::LargePackets);
        for (int round = 0; round < 20; ++round) {
          job.connect(0, 2);
          expectAllDone(job, kLongEnough);
          job.pass(15s);
        }
      },
      withSpareLink, 10);
}

TEST_CASE(
    "traffic finds the one link of three that passes large packets, though it is called home meanwhile") {
  forEachSeed(
      [](Dice&, Job& job) {
        for (const int port : {0, 1}) job.network().cut(port, Cut::LargePackets);
        job.connect(0, 2);
        expectAllDone(job, kLongEnough);
      },
      [](Dice& dice, Setup& setup) {
        setup.fabric = Fabric::Rc;
        setup.ports = 3;
        withFailover(dice, setup);
      },
      10);
}

TEST_CASE("closes and aborts during faults hang nothing, and let no late write land") {
  forEachSeed(
      [](Dice& dice, Job& job) {
        try {
          runFaults(dice, job,
                    [&] { job.close(job.streams()[dice.below(job.streams().size())], dice.flip()); });
        } catch (const Error&) {
          job.network().onFrame =
              nullptr;  // an abort that got no answer has ended the session under a connect
        }
        ensure(job.run(kLongEnough), "the job hangs");
        closeAll(job);
      },
      withFailover);
}

TEST_CASE("an orderly close while a link dies delivers all that was called sent") {
  forEachSeed(
      [](Dice& dice, Job& job) {
        Stream& stream = job.connect(0, 1 + dice.below(10));
        passAWhile(dice, job);
        job.network().cut(0);
        runUntil(job, [&] { return stream.sending.outcome != Stream::Outcome::Running; });
        job.close(stream, true);
        runUntil(job, [&] { return stream.sending.outcome == Stream::Outcome::Closed; });
        job.exit(0);
        expectAllDone(job, kLongEnough);
      },
      withSpareLink);
}

// What the cut has held up lands when it is mended, long after the buffers have been given back.
TEST_CASE("a rail leaves a dead link in 2 s and returns in 10 s, and the late writes do no harm") {
  forEachSeed(
      [](Dice& dice, Job& job) {
        const LogTap log;
        job.connect(0, 25);
        passAWhile(dice, job);
        job.network().cut(0);
        job.connect(0, 1);
        ensure(runUntil(job, [&] { return !isAllHome(job); }) <= 2s, "the move is late");
        expectAllDone(job, 10s);
        job.pass(dice.pick({1s, 5s, 40s}));
        ensure(carriedBy(job, 0) == 0, "a dead link carries");
        ensure(log.warnings.find("from port1") == std::string::npos, "a sound link is blamed");
        job.network().mend(0);
        ensure(runUntil(job, [&] { return isAllHome(job); }) <= 10s, "the return is late");
        ensure(carriedBy(job, 0) > 0, "the link is not used again");
      },
      withSpareLink);
}

TEST_CASE("a link that keeps flapping is held down for longer") {
  forEachSeed(
      [](Dice&, Job& job) {
        std::vector<Clock::duration> holds;
        for (int flap = 0; flap < 4; ++flap) {
          job.network().cut(0);
          job.connect(0, 1);
          runUntil(job, [&] { return !isAllHome(job); });
          job.network().mend(0);
          holds.push_back(runUntil(job, [&] { return isAllHome(job); }));
          expectAllDone(job, 10s);
        }
        ensure(holds.front() < 6s && holds.back() >= 16s, "the hold-down does not grow");
      },
      withSpareLink);
}

TEST_CASE("under failover a stopped peer causes no move") {
  forEachSeed(
      [](Dice& dice, Job& job) {
        connectSome(dice, job);
        passAWhile(dice, job);
        Node& node = job.network().node(dice.flip());
        node.stopped = true;
        job.pass(dice.pick({1s, 5s, 70s}));
        node.stopped = false;
        expectAllDone(job, kLongEnough);
        for (const p2p::Rail* rail : job.streams().front().sender->rails())
          ensure(rail->position().epoch == 0, "a rail has moved");
      },
      withFailover);
}

TEST_CASE("under failover a dead peer, or no link at all, is still an error in time") {
  forEachSeed(
      [](Dice& dice, Job& job) {
        connectSome(dice, job);
        passAWhile(dice, job);
        const Stream& last = job.connect(0, 1);
        const bool exits = dice.flip();
        if (exits) job.exit(0);
        for (int port = 0; !exits && port < job.setup().links(); ++port) job.network().cut(port);
        ensure(job.run(exits ? 3s : longestToFail(job)), "a request hangs");
        ensure(last.receiving.outcome == Stream::Outcome::Failed, "no error came");
      },
      withFailover);
}

}  // namespace nccl_ucx::test::sim
