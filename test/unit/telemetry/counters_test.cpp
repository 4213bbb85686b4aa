#include "telemetry/counters.h"

#include "support/catch.h"

namespace nccl_ucx::test {

TEST_CASE("a process's counts outlast its last communicator, but do not pass to a forked child") {
  const auto sendFrom = [](uint64_t process) {
    telemetry::Counters counters;
    counters.open({"node", 1, process});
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

}  // namespace nccl_ucx::test
