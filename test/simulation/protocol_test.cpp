// The two protocols under delays, and reordering between paths. Every run of the simulation checks every
// byte, and that nothing lands in a buffer that has been given back.
#include "simulation/seeds.h"

namespace nccl_ucx::test::sim {
namespace {

void plainTcp(Dice& /*dice*/, Setup& setup) {
  setup.fabric = Fabric::Tcp;
  setup.ports = 1;
  setup.width = {};
  setup.largest = 100000;
  setup.settings.eagerWindow = 1 << 20;
}

}  // namespace

TEST_CASE("every message arrives whole, however paths delay and overtake each other") {
  forEachSeed([](const Run& run) {
    run.connectSome();
    run.passAWhile();
    run.connectSome();
    run.expectAllDone();
    run.closeAll();
    ensure(run.log.warnings.empty(), "a sound job warns");
  });
}

TEST_CASE("a job whose round trip takes up to a second connects, runs and ends without a warning") {
  forEachSeed(
      [](const Run& run) {
        run.network.hasProxies = run.dice.below(4) == 0;
        run.connectSome();
        run.expectAllDone();
        run.job.pass(5s);
        run.connectSome();
        run.expectAllDone();
        for (const int host : {0, 1}) run.job.finalize(host);
        run.job.pass(5s);
        ensure(run.log.warnings.empty(), "a sound job warns");
      },
      {perhapsWithFailover, farApart}, 4);
}

TEST_CASE("the slot ring goes round, and the counts of a long stream pass 2^32") {
  forEachSeed(
      [](const Run& run) {
        run.job.connect(0, 700);
        run.expectAllDone();
      },
      {withMessagesUpTo(300)}, 10);
}

TEST_CASE("over a long round trip a TCP connection takes two sockets") {
  forEachSeed(
      [](const Run& run) {
        const Stream& stream = run.job.connect(0, 40);
        run.expectAllDone();
        const auto carriedBulk = [](const proto::Path& path) {
          return path.name().role == oob::PathRole::BulkOut && !path.name().isExtra &&
                 path.writer().log().written() > proto::kFirstCount;
        };
        ensure(std::ranges::count_if(stream.sender->rails().front()->paths(), carriedBulk) ==
                   (run.setup.roundTrip > 2ms ? 2 : 1),
               "the wrong number of sockets carried data");
      },
      {plainTcp}, 20);
}

TEST_CASE("over a long round trip no send waits for a put's answer, even after a slow start") {
  forEachSeed(
      [](const Run& run) {
        run.network.bytesPerSecond = 200'000;
        run.job.connect(0, 100);
        run.expectAllDone(10min);
        ensure(run.network.puts == 0, "a message was put");
      },
      {plainTcp, farApart, withMessagesUpTo(250'000), [](Dice&, Setup& setup) { setup.speed = 10'000; }}, 20);
}

TEST_CASE("a long message over UD never waits for the receiver's tick") {
  forEachSeed(
      [](const Run& run) {
        const Stream& stream = run.job.connect(0, 20);
        run.job.runUntil([&] { return stream.sender && stream.receiver && stream.receiver->isOpen(); });
        const proto::Writer& writer = stream.sender->rails().front()->path(oob::PathRole::BulkOut).writer();
        uint64_t acknowledged = 0;
        std::optional<Clock::time_point> waitsSince;
        run.job.runUntil([&] {
          const Clock::time_point now = run.job.timeline().now();
          ensure(now - waitsSince.value_or(now) < proto::kTick / 2, "a stripe has stalled");
          if (std::exchange(acknowledged, writer.log().acknowledged()) != writer.log().acknowledged())
            waitsSince.reset();
          if (!waitsSince && writer.log().written() != acknowledged) waitsSince = now;
          return stream.sending.outcome != Outcome::Running;
        });
      },
      {plainTcp, withMessagesUpTo(600'000),
       [](Dice&, Setup& setup) {
         setup.fabric = Fabric::Ud;
         setup.roundTrip = 100us;
         setup.speed = 100'000;
         setup.settings.flows = 1;
         setup.settings.eagerWindow = 8 << 20;
       }},
      20);
}

TEST_CASE("a small message over TCP is acknowledged once the worker is idle, and only once") {
  forEachSeed(
      [](const Run& run) {
        run.establish();
        ensure(run.network.segmentAcks > 0, "the next read would have to do it");
        const size_t before = run.network.segmentAcks;
        run.job.pass(500ms);
        ensure(run.network.segmentAcks <= before + 1, "an idle worker makes system calls");
      },
      {plainTcp, withMessagesUpTo(300)}, 20);
}

TEST_CASE("a distant sender keeps its credits through a pause, and gives them back once idle") {
  forEachSeed(
      [](const Run& run) {
        run.job.connect(0, 40);
        run.expectAllDone();
        const auto budgetLeft = [&] {
          proto::stream::CreditBudget& budget = run.job.host(1).context.budget;
          const uint32_t left = budget.take(UINT32_MAX);
          budget.giveBack(left);
          return left;
        };
        run.job.pass(3s);
        const uint32_t inPause = budgetLeft();
        run.job.pass(15s);
        ensure(inPause < budgetLeft(), "the window has closed in a short pause");
        ensure(budgetLeft() == (256 << 10) / proto::stream::kBytesPerCredit,
               "an idle sender keeps the receiver's budget");
      },
      {plainTcp, [](Dice&, Setup& setup) { setup.roundTrip = 200ms; }}, 20);
}

}  // namespace nccl_ucx::test::sim
