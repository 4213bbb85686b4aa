#include "cli/top/exporter.h"

namespace nccl_ucx::cli::top {

void serveMetrics(const Endpoint& /*wanted*/, std::chrono::seconds /*interval*/,
                  const std::function<std::string()>& /*makePage*/) {
  throw std::runtime_error("--listen needs a build with cpp-httplib; configure with -Dhttp=enabled");
}

}  // namespace nccl_ucx::cli::top
