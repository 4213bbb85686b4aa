#pragma once

#include "cli/bench/options.h"
#include "cli/bench/results.h"
#include "cli/control/rounds.h"

namespace nccl_ucx::cli {

// A pair for each candidate, all on the device of the first where they have it. Between two nodes, each has
// passed the link test.
using Pairs = std::deque<Pair>;
Pairs startPairs(Node& first, Node& second, const BenchOptions& options);

// The options' depth, lowered for large messages so that a connection's buffer stays moderate.
int depthFor(uint64_t bytes, const BenchOptions& options);

// Opens, on every pair, connections each way with buffers for messages of up to `bytes`.
void openAll(Pairs& pairs, const Node& first, const Node& second, int connections, uint64_t bytes,
             const BenchOptions& options);

// Checks and then times `work` on every pair's open connections. Wrong bytes are also reported as an error.
Comparison compare(Pairs& pairs, const Work& work, const BenchOptions& options);

}  // namespace nccl_ucx::cli
