// Counts after days of traffic. The test moves them on by hand, for which it reaches into the classes.
#include "proto/stream/account.h"
#include "simulation/seeds.h"

namespace nccl_ucx::test::sim {
namespace {

bool isAtRest(proto::Session& session) {
  return !session.bound_->rails.anyPath([](const proto::Path& path) {
    return path.isWaiting() || path.writer().log().acknowledged() != path.writer().log().posted();
  });
}

// As if each path had carried that many records each way, and as many credits had been used.
void moveOn(proto::Session& session, uint32_t step) {
  for (proto::Rail& rail : session.bound_->rails) {
    for (proto::Path& path : rail.paths()) {
      if (!path.hasBeenOpen()) continue;
      proto::RecordLog& log = path.writer_.log_;
      for (uint64_t* count : {&log.posted_, &log.written_, &log.acknowledged_, &path.received_})
        *count += step;
    }
  }
  if (proto::stream::Account* account = session.bound_->connections.account()) {
    proto::stream::SendCredits& own = account->credits_;
    proto::CreditLimit& given = session.bound_->paths.credits;
    for (uint32_t* count :
         {&own.limit_, &own.spent_, &own.spentAtLastLook_, &given.granted, &given.announced})
      *count += step;
  }
}

}  // namespace

TEST_CASE("a connection works when it is first used 2^31 records or more after it was opened") {
  forEachSeed(
      [](const Run& run) {
        Stream& idle = run.job.connect(0, 5);
        idle.isHeldBack = true;
        run.job.runUntil([&] { return idle.sender && idle.receiver && idle.receiver->isOpen(); });
        proto::Session& near = *idle.sending.session;
        proto::Session& far = *idle.receiving.session;
        for (size_t steps = 4 + run.dice.below(6); steps > 0; --steps) {
          const Stream& busy = run.job.connect(run.dice.flip(), 5);
          run.job.runUntil([&] { return busy.receiving.outcome != Outcome::Running; });
          run.job.pass(1s);
          run.job.runUntil([&] { return isAtRest(near) && isAtRest(far); });
          for (proto::Session* session : {&near, &far}) moveOn(*session, 1 << 29);
        }
        idle.isHeldBack = false;
        run.job.connect(0, 1);
        run.expectAllDone();
        run.closeAll();
        ensure(run.log.warnings.empty(), "a sound job warns");
      },
      {perhapsWithFailover, withMessagesUpTo(20000), [](Dice&, Setup& setup) { setup.roundTrip = 10us; }}, 4);
}

}  // namespace nccl_ucx::test::sim
