#pragma once

#include <cstdint>
#include <initializer_list>

#include "base/text.h"

// Figures as people read them, to three digits. Every subcommand gives rates in bytes a second.
namespace nccl_ucx::cli {

inline double secondsOf(uint64_t microseconds) {
  return static_cast<double>(microseconds) / 1e6;
}

inline std::string numberText(double value) {
  return formatted(value < 999.5 ? "%.3g" : "%.0f", value);
}

inline std::string scaled(double value, std::initializer_list<const char*> units) {
  const auto* unit = units.begin();
  for (; value >= 999.5 && unit + 1 != units.end(); ++unit) value /= 1000;
  return numberText(value) + " " + *unit;
}

inline std::string bytesText(double bytes) {
  return scaled(bytes, {"B", "kB", "MB", "GB", "TB", "PB"});
}

inline std::string rateText(double bytesPerSecond) {
  return bytesText(bytesPerSecond) + "/s";
}

inline std::string secondsText(double seconds) {
  return scaled(seconds * 1e6, {"us", "ms", "s"});
}

inline std::string shareText(double share) {
  return formatted(share < 0.0995 ? "%.2g%%" : "%.0f%%", share < 1e-6 ? 0 : 100 * share);
}

// "1,024"
inline std::string grouped(uint64_t count) {
  if (count < 1000) return std::to_string(count);
  return grouped(count / 1000) + formatted(",%03d", static_cast<int>(count % 1000));
}

// "1 link", "1,024 links"
inline std::string counted(uint64_t count, const std::string& noun) {
  return grouped(count) + " " + noun + (count == 1 ? "" : noun.ends_with('s') ? "es" : "s");
}

}  // namespace nccl_ucx::cli
