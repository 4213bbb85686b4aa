#include "telemetry/counters.h"

#include "support/catch.h"

namespace nccl_ucx::test {

TEST_CASE("a process's counts outlast its last communicator, but do not pass to a forked child") {
  const auto sendFrom = [](uint64_t process) {
    telemetry::Counters counters;
    counters.open({"node", 1, process}, {});
    telemetry::LinkCounters link;
    link.port = link.homePort = "eth0";
    link.totals.sentBytes = 100;
    counters.update(1, {link});
    counters.remove(1);
    return counters.snapshot().ports.at("eth0").sentBytes;
  };
  CHECK(sendFrom(7) == 100);
  CHECK(sendFrom(7) == 200);
  CHECK(sendFrom(7) == 300);
  CHECK(sendFrom(8) == 100);
}

TEST_CASE("a pause that several threads tell of counts once") {
  const auto at = [](int microseconds) { return Clock::time_point(std::chrono::microseconds(microseconds)); };
  telemetry::Counters counters;
  counters.countPause(at(100), at(200));
  counters.countPause(at(110), at(190));
  counters.countPause(at(150), at(230));
  counters.countPause(at(500), at(505));
  CHECK(counters.snapshot().pausedTime == 135);
}

}  // namespace nccl_ucx::test
