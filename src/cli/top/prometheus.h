#pragma once

#include <span>

#include "cli/top/findings.h"

namespace nccl_ucx::cli::top {

// A page in Prometheus's text format. docs/prometheus.md lists the metrics, and bounds their number.
std::string prometheusPage(std::span<const Process> processes, std::span<const Finding> findings);

}  // namespace nccl_ucx::cli::top
