#include "proto/connection/striping.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "base/connection.h"

namespace nccl_ucx::proto {

void cutIntoStripes(uint32_t size, std::span<const float> weights, std::span<uint32_t> sizes) {
  const double total = std::accumulate(weights.begin(), weights.end(), 0.0);
  double reached = 0;
  uint32_t start = 0;
  for (size_t i = 0; i < weights.size(); ++i) {
    reached += weights[i];
    const auto lines = static_cast<uint32_t>(std::lrint(size * (reached / total) / kCutAlignment));
    const uint32_t end = reached == total ? size : std::min(size, lines * kCutAlignment);
    sizes[i] = end - start;
    start = end;
  }
}

void shareAmongRails(uint32_t size, std::span<RailLoad> rails, std::span<uint32_t> sizes) {
  // A rail that gets nothing would never show that it has recovered.
  constexpr float kLeastWeight = 0.03F;
  constexpr float kFollowing = 1.0F / 16;
  constexpr float kForgetting = 1.0F / 512;
  float bytes = static_cast<float>(size);
  float weights = 0;
  for (const RailLoad& rail : rails) {
    bytes += static_cast<float>(rail.backlog);
    weights += rail.weight;
  }
  std::array<float, kMaxRails> shares{};
  for (size_t i = 0; i < rails.size(); ++i) {
    const float lacking = bytes * rails[i].weight / weights - static_cast<float>(rails[i].backlog);
    shares[i] = lacking * 64 < static_cast<float>(size) ? 0 : lacking;
  }
  // Rounding can swallow a message that is tiny beside the backlogs.
  if (*std::ranges::max_element(shares) == 0) shares[0] = 1;
  cutIntoStripes(size, std::span(shares).first(rails.size()), sizes);
  for (size_t i = 0; i < rails.size(); ++i) {
    RailLoad& rail = rails[i];
    const float share = static_cast<float>(sizes[i]) / static_cast<float>(size);
    rail.weight += kFollowing * (share - rail.weight) + kForgetting * (rail.nominal - rail.weight);
    rail.weight = std::max(rail.weight, kLeastWeight);
  }
}

}  // namespace nccl_ucx::proto
