#pragma once

#include <algorithm>
#include <vector>

namespace nccl_ucx::cli::report {

// Microseconds, on one clock.
struct Interval {
  double begin = 0;
  double end = 0;

  double length() const { return end - begin; }
};

// Sorts the intervals and joins those that touch.
inline void unite(std::vector<Interval>& intervals) {
  std::ranges::sort(intervals, {}, &Interval::begin);
  size_t count = 0;
  for (const Interval& next : intervals) {
    if (count > 0 && next.begin <= intervals[count - 1].end)
      intervals[count - 1].end = std::max(intervals[count - 1].end, next.end);
    else
      intervals[count++] = next;
  }
  intervals.resize(count);
  intervals.shrink_to_fit();
}

// How much of `range` the united intervals cover.
inline double overlap(const std::vector<Interval>& united, Interval range) {
  double sum = 0;
  auto next = std::ranges::upper_bound(united, range.begin, {}, &Interval::end);
  for (; next != united.end() && next->begin < range.end; ++next)
    sum += std::min(next->end, range.end) - std::max(next->begin, range.begin);
  return sum;
}

}  // namespace nccl_ucx::cli::report
