#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/text.h"

namespace nccl_ucx {

// The TCP ports that a listening socket may take. By default, any that the kernel chooses.
struct PortRange {
  uint16_t first = 0;
  uint16_t last = 0;
  std::string variable{};  // that set it

  bool isAny() const { return last == 0; }

  // "50000-50999", with a colon as in iptables or a space as in sysctl; one port; or "0" for any.
  static std::optional<PortRange> parse(std::string_view variable, std::string_view text) {
    text = cleaned(text);
    size_t separator = text.find_first_of("-:");
    if (separator == std::string_view::npos) separator = text.find_first_of(" \t");
    const std::optional<int64_t> first = parseInteger(cleaned(text.substr(0, separator)));
    const std::optional<int64_t> last =
        separator == std::string_view::npos ? first : parseInteger(cleaned(text.substr(separator + 1)));
    if (!first || !last || *first < 0 || *first > *last || *last > UINT16_MAX) return std::nullopt;
    return PortRange{static_cast<uint16_t>(*first), static_cast<uint16_t>(*last), std::string(variable)};
  }
};

}  // namespace nccl_ucx
