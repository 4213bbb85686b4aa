#pragma once

#include "cli/control/pair.h"

namespace nccl_ucx::cli {

double median(std::vector<double> values);

// Calls `measure(participant)` for each in turn, `rounds` times, with another one first in each round, so
// that drift in the machine's speed favours none.
template <class Measure>
void interleave(size_t participants, int rounds, Measure measure) {
  for (int round = 0; round < rounds; ++round) {
    for (size_t turn = 0; turn < participants; ++turn) measure((round + turn) % participants);
  }
}

// The options' depth, lowered for large messages so that a connection's buffer stays moderate.
int depthFor(uint64_t bytes, const Options& options);

// Opens, on every pair, connections each way with buffers for messages of up to `bytes`.
void openAll(Pairs& pairs, const Node& first, const Node& second, int connections, uint64_t bytes,
             const Options& options);

// Checks and then times `work` on every pair's open connections. Wrong bytes are also reported as an error.
Comparison compare(Pairs& pairs, const Work& work, const Options& options);

}  // namespace nccl_ucx::cli
