#include "ucx/p2p/striping.h"

#include <algorithm>
#include <numeric>

namespace nccl_ucx::ucx::p2p {

void cutIntoStripes(uint32_t size, std::span<const float> weights, std::span<uint32_t> sizes) {
  const double total = std::accumulate(weights.begin(), weights.end(), 0.0);
  double reached = 0;
  uint32_t start = 0;
  for (size_t i = 0; i < weights.size(); ++i) {
    reached += weights[i];
    const auto lines = static_cast<uint32_t>(size * (reached / total) / kCutAlignment + 0.5);
    const uint32_t end = reached == total ? size : std::min(size, lines * kCutAlignment);
    sizes[i] = end - start;
    start = end;
  }
}

}  // namespace nccl_ucx::ucx::p2p
