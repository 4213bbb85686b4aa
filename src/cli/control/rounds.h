#pragma once

#include <algorithm>
#include <vector>

namespace nccl_ucx::cli {

inline double median(std::vector<double> values) {
  std::sort(values.begin(), values.end());
  return (values[values.size() / 2] + values[(values.size() - 1) / 2]) / 2;
}

// Calls `measure(participant)` for each in turn, `rounds` times, with another one first in each round, so
// that drift in the machine's speed favours none.
template <class Measure>
void interleave(size_t participants, int rounds, Measure measure) {
  for (int round = 0; round < rounds; ++round) {
    for (size_t turn = 0; turn < participants; ++turn) measure((round + turn) % participants);
  }
}

}  // namespace nccl_ucx::cli
