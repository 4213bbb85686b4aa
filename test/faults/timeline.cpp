// The measurement of scripts/bench-failover: a stream between two hosts through a fault, on
// NCCL_PLUGIN_UNDER_TEST. Prints the time in seconds and the Mbit/s that arrived, four times a second.

#include <unistd.h>

#include <cstdio>
#include <thread>

#include "support/job.h"
#include "support/namespaces.h"
#include "support/process.h"
#include "support/stream.h"

using namespace nccl_ucx::test;

namespace {

constexpr Seconds kFault = 3s;
constexpr Seconds kRepair = 9s;
constexpr Seconds kEnd = 20s;
constexpr Seconds kSample = 250ms;
constexpr size_t kSize = 512 * kKiB;
constexpr int kRate = 400;

// The ranks' own output would fail the job.
int results;

void strike(const std::string& scenario) {
  const Stopwatch watch;
  for (const bool repairs : {false, true}) {
    sleepFor((repairs ? kRepair : kFault) - watch.elapsed());
    if (scenario == "swapped") {
      throttle(0, repairs ? kRate : kRate / 4);
      throttle(1, repairs ? kRate / 4 : kRate);
    } else {
      repairs ? admitIncomingPackets() : dropIncomingPackets("iifname rail0");
    }
  }
}

void measure(Rank& rank, const std::string& scenario) {
  rank.allowWarnings();
  joinByRails(rank, 2);
  setVariables(kUncompressed);  // so that the rates are the links'
  throttle(0, kRate);
  throttle(1, scenario == "swapped" ? kRate / 4 : kRate);
  Net net(rank);
  int device = 0;
  if (scenario != "lone") EXPECT_OK(net.plugin().makeVDevice(&device, {0, 1}));
  net.useDevice(device);
  const Plan plan = steadyPlan(100000, kSize);
  Duplex link(net, rank.peer(), plan.slots);
  Stream stream = rank.index() == 0 ? Stream(link.sender, plan) : Stream(link.receiver, plan);
  rank.barrier();
  if (rank.index() == 0) std::thread(strike, scenario).detach();
  const Stopwatch watch;
  size_t counted = 0;
  for (Seconds end = kSample; end <= kEnd; end += kSample) {
    EXPECT(!pollFor(end - watch.elapsed(), [&] { return stream.advance(); }));
    const size_t bytes = (stream.completed() - counted) * kSize;
    counted = stream.completed();
    if (rank.index() == 1)
      dprintf(results, "%.2f %.0f\n", end.count(), 8e-6 * static_cast<double>(bytes) / kSample.count());
  }
  rank.barrier();
  _exit(0);
}

}  // namespace

int main(int argc, char** argv) try {
  const std::string scenario = argc == 2 ? argv[1] : "";
  if (scenario != "lone" && scenario != "fused" && scenario != "swapped")
    throw std::runtime_error("usage: timeline lone | fused | swapped");
  results = dup(STDOUT_FILENO);
  const std::string failure = runJob(2, {}, [&](Rank& rank) { measure(rank, scenario); }).failure;
  if (!failure.empty()) throw std::runtime_error(failure);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "timeline: %s\n", error.what());
  return 1;
}
