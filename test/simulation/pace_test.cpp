// What a TCP rail makes of a link that limits each socket. The controller's own tests model the cores.
#include "simulation/seeds.h"

namespace nccl_ucx::test::sim {
namespace {

void withDefaultWidth(Dice& dice, Setup& setup) {
  setup.fabric = Fabric::Tcp;
  setup.ports = 1;
  setup.width = {};
  setup.largest = 400000;
  setup.settings.flows = 1;
  setup.roundTrip = dice.pick({10us, 5000us, 100000us});
  setup.settings.eagerWindow = 1 << 20;
  setup.settings.peerTimeout.reset();
  setup.settings.compression = Compression::Auto;
}

double sentOnTheWire(const Job& job) {
  const telemetry::Totals totals = job.counters(0).ports.begin()->second;
  return static_cast<double>(totals.sentWireBytes) / static_cast<double>(totals.sentBytes);
}

}  // namespace

TEST_CASE(
    "a rail whose sockets are capped compresses and takes more, in bursts and past a stopped receiver") {
  forEachSeed(
      [](const Run& run) {
        run.network.bytesPerSecond = 1'000'000;
        const auto hasMore = [&] {
          return std::ranges::any_of(std::array{"now take 4 sockets", "now take 8 sockets"}, [&](auto text) {
            return run.log.notes.find(text) != std::string::npos;
          });
        };
        // These messages differ so much that a trial can lose by chance.
        for (int burst = 0; burst < 4 || !hasMore(); ++burst) {
          ensure(burst < 200, "it has kept to its sockets");
          for (int streams = 4; streams > 0; --streams) run.job.connect(0, 20);  // enough for every socket
          run.passAWhile();
          if (burst == 2) {
            run.job.host(1).runner.stop();
            run.job.pass(700ms);
            run.job.host(1).runner.resume();
          }
          run.expectAllDone();
          run.job.pass(1ms * run.dice.below(2000));
        }
        ensure(sentOnTheWire(run.job) < 0.85, "it has hardly compressed");
        ensure(run.log.warnings.empty(), "a sound job warns");
      },
      {withDefaultWidth}, 50);
}

TEST_CASE("sockets that were opened for a trial, and are not in use, may be lost for good") {
  forEachSeed(
      [](const Run& run) {
        const Stream& first = run.job.connect(0, 300);
        run.expectAllDone();
        proto::Rail& rail = *first.sender->rails().front();
        const auto isOpenExtra = [](const proto::Path& path) {
          return path.name().isExtra && path.hasBeenOpen();
        };
        reachedIf(std::ranges::any_of(rail.paths(), isOpenExtra) && rail.pace().width() == oob::Width());
        run.network.dropsFurtherSockets = true;
        run.job.pass(run.setup.peerTimeout());
        run.network.bytesPerSecond = 200'000;  // so that the traffic outlasts the peer timeout
        run.job.connect(0, 100);
        run.expectAllDone(5min);
        ensure(run.log.warnings.empty(), "a sound job warns");
      },
      {withDefaultWidth,
       [](Dice&, Setup& setup) {
         setup.roundTrip = 10us;
         setup.settings.peerTimeout = 10s;
       }},
      25);
}

}  // namespace nccl_ucx::test::sim
