#pragma once

#include "cli/bench/options.h"
#include "cli/bench/results.h"

// The fixed measurements by which the project compares itself with other transports.
namespace nccl_ucx::cli {

// Ten rows of traffic like NCCL's, with bare sockets beside the plugins. Those are the nodes' last
// candidate.
void runSuite(Node& first, Node& second, const BenchOptions& options, BenchReport& report);

// What many connections and many peers cost.
void runScale(Node& first, Node& second, const BenchOptions& options, BenchReport& report);

// Throws UsageError if a word of --rows picks no row.
void validateRows(const BenchOptions& options);

}  // namespace nccl_ucx::cli
