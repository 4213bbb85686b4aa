#pragma once

#include "cli/report/analysis.h"
#include "cli/report/html.h"

// A row for each sender and a column for each receiver. In a large job, neighbours share one.
namespace nccl_ucx::cli::report {

size_t processesInCell(const Job& job);
Html trafficMap(const Analysis& analysis);
// A cell shows its slowest link, so that one among thousands is still seen.
Html speedMap(const Analysis& analysis);

}  // namespace nccl_ucx::cli::report
