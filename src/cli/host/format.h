#pragma once

#include <fmt/format.h>

#include <array>
#include <cstdint>

#include "cli/host/console.h"

namespace nccl_ucx::cli {

template <class... Arguments>
void printLine(fmt::format_string<Arguments...> format, Arguments&&... arguments) {
  console::print(fmt::format(format, std::forward<Arguments>(arguments)...));
}

// "1.5 MiB", for example.
inline std::string sizeText(uint64_t bytes) {
  constexpr std::array kUnits = {"B", "KiB", "MiB", "GiB", "TiB"};
  auto amount = static_cast<double>(bytes);
  size_t unit = 0;
  for (; amount >= 1024 && unit + 1 < kUnits.size(); ++unit) amount /= 1024;
  return fmt::format("{:.4g} {}", amount, kUnits[unit]);
}

}  // namespace nccl_ucx::cli
