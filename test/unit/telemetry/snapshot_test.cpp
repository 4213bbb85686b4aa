#include "telemetry/snapshot.h"

#include "support/catch.h"

namespace nccl_ucx::test {

TEST_CASE("counters that are read during a write are never taken for whole") {
  telemetry::Snapshot snapshot{{"node1", 7, 8, 3, "job"}, {{"eth0", {.sentBytes = 5}}}, {}};
  snapshot.links.emplace_back().recentAckTimes = {1, 2};
  const std::string bytes = encode(snapshot);
  CHECK(encode(telemetry::decodeSnapshot(bytes + "left by a longer one").value()) == bytes);

  constexpr size_t kVersionSize = 4;
  for (size_t at = kVersionSize; at < bytes.size(); ++at) {
    std::string torn = bytes;
    torn[at] ^= 1;
    REQUIRE(!telemetry::decodeSnapshot(torn + "left by a longer one"));
    REQUIRE(!telemetry::decodeSnapshot(bytes.substr(0, at)));
  }
  CHECK_THROWS_WITH(telemetry::decodeSnapshot('\x4d' + bytes.substr(1)), containsText("format version 77"));
}

}  // namespace nccl_ucx::test
