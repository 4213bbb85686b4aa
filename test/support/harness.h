// All that a black-box case needs. Catch2's macros belong outside the ranks, the EXPECT macros inside.
//
//   TEST_CASE("a message arrives") {
//     runPair({.table = GENERATE(from_range(tables()))},
//             [](Rank&, Net& net) { Sender(net.connectTo(1)).send({100}).wait(); },
//             [](Rank&, Net& net) { Receiver(net.acceptFrom(0)).expect({100}); });
//   }
#pragma once

#include "support/catch.h"
#include "support/job.h"
#include "support/namespaces.h"
#include "support/process.h"
#include "support/stream.h"

namespace nccl_ucx::test {

using NetBody = std::function<void(Rank&, Net&)>;

// Ranks that have not loaded the plugin yet.
inline JobResult runRanks(int ranks, const JobOptions& options, const RankBody& body) {
  JobResult result = runJob(ranks, options, body);
  INFO("table v" << options.table);
  if (!result.failure.empty()) FAIL(result.failure);
  SUCCEED();
  return result;
}

// Ranks that have initialised it.
inline JobResult runNets(int ranks, const JobOptions& options, const NetBody& body) {
  return runRanks(ranks, options, [&](Rank& rank) {
    Net net(rank);
    body(rank, net);
  });
}

// Ranks 0 and 1, each with a body of its own.
inline JobResult runPair(const JobOptions& options, const NetBody& first, const NetBody& second) {
  return runNets(2, options, [&](Rank& rank, Net& net) { (rank.index() == 0 ? first : second)(rank, net); });
}

}  // namespace nccl_ucx::test
