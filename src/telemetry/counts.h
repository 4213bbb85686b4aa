#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <functional>

// Arithmetic on a struct that holds nothing but counts of type uint64_t, and says so with `kIsCounts`.
namespace nccl_ucx::telemetry {

template <class T>
concept Counts = T::kIsCounts;

template <Counts T, class Operation>
T combined(const T& a, const T& b, Operation operation) {
  using Array = std::array<uint64_t, sizeof(T) / sizeof(uint64_t)>;
  Array result;
  std::ranges::transform(std::bit_cast<Array>(a), std::bit_cast<Array>(b), result.begin(), operation);
  return std::bit_cast<T>(result);
}

template <Counts T>
T& operator+=(T& total, const T& more) {
  return total = combined(total, more, std::plus());
}

// What has been added since `before`. The kernel's counts can fall, as when a thread ends, and then gain
// nothing.
template <Counts T>
T operator-(const T& after, const T& before) {
  return combined(after, before, [](uint64_t late, uint64_t early) { return late - std::min(late, early); });
}

}  // namespace nccl_ucx::telemetry
