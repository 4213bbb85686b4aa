// Where a real card is free to choose, this one draws lots.
#pragma once

#include <chrono>
#include <cstdlib>
#include <random>

namespace nccl_ucx::test::connectx {

using Clock = std::chrono::steady_clock;
using namespace std::chrono_literals;

inline uint64_t randomBelow(uint64_t limit) {
  static std::mt19937_64 generator(std::hash<std::string_view>()(std::getenv("PLUGIN_TEST_SEED") ?: "1"));
  return generator() % limit;
}

// Often now, mostly within a few turns of a polling loop, and once in a while much later.
inline Clock::time_point someTimeSoon() {
  const uint64_t lot = randomBelow(256);
  return Clock::now() + std::chrono::microseconds(lot < 128 ? 0 : randomBelow(lot < 255 ? 100 : 2000));
}

}  // namespace nccl_ucx::test::connectx
