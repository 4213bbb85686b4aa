#include "proto/recovery/link_events.h"

#include "support/catch.h"
#include "unit/helpers.h"

namespace nccl_ucx::test {

TEST_CASE("a fault draws one warning for its port, and one line when the last rail is back", "[failover]") {
  using namespace std::chrono_literals;
  const LogTap tap;
  proto::LinkEvents events;
  const Clock::time_point start = Clock::now();
  // The last of seven peers is noticed after the warning.
  for (int peer = 0; peer < 7; ++peer) {
    const Clock::time_point now = start + (peer < 6 ? 50ms * peer : 2s);
    events.tick(now);
    events.onLeftHome("eth0");
    events.onFault("eth0", "eth1", "node" + std::to_string(peer), true, now);
  }
  for (int peer = 0; peer < 7; ++peer) {
    events.tick(start + 1h + 1s * peer);
    CHECK(tap.notes.empty());
    events.onAbsenceEnded("eth0", true);
  }
  for (const auto later : {2h, 3h}) events.tick(start + later);
  CHECK(tap.warnings ==
        "NET/UCX: the link from eth0 to node0, node1, node2, node3 and 2 more failed; moved its traffic to "
        "eth1\n");
  CHECK(tap.notes == "NET/UCX: eth0 is back, and carries its traffic again\n");
}

}  // namespace nccl_ucx::test
