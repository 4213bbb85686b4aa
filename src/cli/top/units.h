#pragma once

#include <array>

#include "base/text.h"

// Figures as people read them, to about three digits.
namespace nccl_ucx::cli::top {

inline double secondsOf(uint64_t microseconds) {
  return static_cast<double>(microseconds) / 1e6;
}

inline std::string scaled(double value, const std::array<const char*, 4>& units) {
  size_t unit = 0;
  for (; value >= 999.5 && unit + 1 < units.size(); ++unit) value /= 1000;
  return formatted("%.*f %s", value < 9.95 && unit > 0 ? 1 : 0, value, units[unit]);
}

inline std::string rateText(double bytesPerSecond) {
  return scaled(bytesPerSecond, {"B/s", "kB/s", "MB/s", "GB/s"});
}

inline std::string timeText(double seconds) {
  return seconds >= 10 ? formatted("%.0f s", seconds) : scaled(seconds * 1e9, {"ns", "us", "ms", "s"});
}

inline std::string shareText(double share) {
  return formatted("%.0f%%", 100 * share);
}

}  // namespace nccl_ucx::cli::top
