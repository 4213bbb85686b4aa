#include "cli/report/analysis.h"

#include <limits>
#include <numeric>

namespace nccl_ucx::cli::report {

std::vector<uint32_t> Analysis::slowestLinks(size_t count) const {
  std::vector<uint32_t> order(job.links.size());
  std::iota(order.begin(), order.end(), 0);
  count = std::min(count, order.size());
  std::ranges::partial_sort(order, order.begin() + static_cast<ptrdiff_t>(count), {}, [&](uint32_t link) {
    return std::tuple(!isSlow[link], speeds[link].speed().value_or(std::numeric_limits<double>::infinity()),
                      link);
  });
  order.resize(count);
  return order;
}

}  // namespace nccl_ucx::cli::report
