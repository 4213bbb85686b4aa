#include "cli/bench/compare.h"

#include <algorithm>

#include "base/text.h"
#include "cli/bench/link_test.h"
#include "cli/control/traffic.h"
#include "cli/host/console.h"

namespace nccl_ucx::cli {
namespace {

constexpr uint64_t kBufferTarget = 256 << 20;
constexpr uint64_t kMaxCount = 10'000'000;

// The number of messages that takes about the time asked for.
uint64_t calibrate(Pair& pair, const Work& work, const BenchOptions& options) {
  if (options.iterations > 0) return options.iterations;
  const double target = std::chrono::duration<double>(options.time).count();
  // Round trips beside streams vary widely, so their median needs more of them.
  const uint64_t least = work.streams > 0 ? 32 : work.depth;
  for (uint64_t count = least;; count *= 4) {
    const double seconds = pair.run(work, count, count == least ? least : 0, false).seconds;
    if (seconds < target / 8 && count < kMaxCount) continue;
    return std::clamp(static_cast<uint64_t>(static_cast<double>(count) * target / seconds), least, kMaxCount);
  }
}

double value(const Work& work, uint64_t count, const Timing& timing) {
  if (work.pattern == Pattern::PingPong) return timing.medianLatency * 1e6;
  const int directions = work.pattern == Pattern::BothWays ? 2 : 1;
  return static_cast<double>(count * work.bytes) * work.connections * directions / timing.seconds / 1e9;
}

}  // namespace

Pairs startPairs(Node& first, Node& second, const BenchOptions& options) {
  Pairs pairs;
  for (size_t i = 0; i < options.candidates.size(); ++i) {
    pairs.emplace_back(first, second, static_cast<int>(i), options,
                       i ? pairs[0].deviceNames() : Pair::DeviceNames{});
    if (&first != &second) testLink(pairs.back(), options);
  }
  return pairs;
}

int depthFor(uint64_t bytes, const BenchOptions& options) {
  return static_cast<int>(std::clamp<uint64_t>(kBufferTarget / slotBytes(bytes), 1, options.depth));
}

void openAll(Pairs& pairs, const Node& first, const Node& second, int connections, uint64_t bytes,
             const BenchOptions& options) {
  const uint64_t slot = slotBytes(bytes);
  const uint64_t bufferBytes = std::max(slot, std::min(slot * options.depth, kBufferTarget));
  const int sidesPerHost = first.hello().host == second.hello().host ? 2 : 1;
  for (const Node* node : {&first, &second}) {
    requireMemory(*node, bufferBytes * connections * 2 * sidesPerHost * pairs.size(),
                  "lower -e, --connections or --depth");
  }
  for (Pair& pair : pairs) pair.open(connections, connections, bufferBytes);
}

Comparison compare(Pairs& pairs, const Work& work, const BenchOptions& options) {
  Comparison comparison{work, std::vector<Figure>(pairs.size()), options.checks > 0};
  std::vector<uint64_t> counts(pairs.size());
  for (size_t i = 0; i < pairs.size(); ++i) {
    const uint64_t wrong =
        options.checks ? pairs[i].run(work, options.checks * work.depth, 0, true).wrongBytes : 0;
    if (wrong > 0) {
      const Participant& culprit = pairs[i].participant();
      console::fail(formatted("%s delivered %lu wrong bytes in messages of %lu bytes through %s %s",
                              culprit.name.c_str(), wrong, work.bytes, culprit.device.c_str(),
                              pairs[i].place().c_str()));
    }
    comparison.figures[i].wrongBytes = wrong;
    counts[i] = calibrate(pairs[i], work, options);
  }

  std::vector<std::vector<double>> values(pairs.size());
  std::vector<std::vector<double>> tails(pairs.size());
  std::vector<std::vector<double>> streamRates(pairs.size());
  interleave(pairs.size(), options.rounds, [&](size_t i) {
    const Timing timing = pairs[i].run(work, counts[i], options.warmup, false);
    values[i].push_back(value(work, counts[i], timing));
    tails[i].push_back(timing.tailLatency * 1e6);
    streamRates[i].push_back(timing.streamBytesPerSecond / 1e9);
  });
  for (size_t i = 0; i < pairs.size(); ++i) {
    comparison.figures[i].value = median(values[i]);
    comparison.figures[i].tail = median(tails[i]);
    comparison.figures[i].streamRate = median(streamRates[i]);
  }
  return comparison;
}

}  // namespace nccl_ucx::cli
