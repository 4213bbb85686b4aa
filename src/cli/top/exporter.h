#pragma once

#include <chrono>
#include <functional>
#include <string>

#include "cli/host/tcp.h"

namespace nccl_ucx::cli::top {

// Serves /metrics until SIGINT or SIGTERM. It makes a page at the end of each interval, so a scrape never
// waits, and any number of scrapers see the same figures.
void serveMetrics(const Endpoint& wanted, std::chrono::seconds interval,
                  const std::function<std::string()>& makePage);

}  // namespace nccl_ucx::cli::top
