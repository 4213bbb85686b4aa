#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace nccl_ucx {

[[gnu::format(printf, 1, 2)]] std::string formatted(const char* format, ...);

// Without the white space and the quotes that job scripts and configuration files leave around a value.
std::string_view cleaned(std::string_view text);
std::string lowered(std::string_view text);
bool equalIgnoringCase(std::string_view a, std::string_view b);
// The pieces that are not empty, as they stand.
std::vector<std::string_view> split(std::string_view text, char separator);
std::string joined(const std::vector<std::string>& pieces, std::string_view separator = ",");
// How many characters must be added, removed or replaced to turn one text into the other.
size_t editDistance(std::string_view a, std::string_view b);

// Each of these takes any case, and is empty unless the whole text is understood.
std::optional<int64_t> parseInteger(std::string_view text);  // "12", "-1", "0x7f"
std::optional<int64_t> parseBytes(std::string_view text);    // "4096", "64K", "1.5 MiB"; K is 1024
std::optional<int64_t> parseSeconds(std::string_view text);  // "30", "30s", "5 min"; rounded up
std::optional<bool> parseFlag(std::string_view text);        // "1", "yes", "off"

}  // namespace nccl_ucx
