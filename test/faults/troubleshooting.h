// Holds the plugin's messages against docs/troubleshooting.md.
#pragma once

#include <algorithm>
#include <cctype>
#include <sstream>

#include "support/harness.h"

namespace nccl_ucx::test {

// In a quoted message, a run of capitals or dots stands for any text.
inline bool matchesQuote(std::string_view message, std::string_view quote) {
  constexpr size_t kLeastLiteral = 12;
  const auto isPlaceholder = [](char letter) { return std::isupper(letter) != 0 || letter == '.'; };
  size_t matched = 0;
  while (!quote.empty()) {
    const std::string_view literal(quote.begin(), std::find_if(quote.begin(), quote.end(), isPlaceholder));
    const size_t at = message.find(literal);
    if (at == std::string_view::npos) return false;
    message.remove_prefix(at + literal.size());
    quote.remove_prefix(std::min(quote.size(), literal.size() + 1));
    matched += literal.size();
  }
  return matched >= kLeastLiteral;
}

inline bool isDocumented(const std::string& message) {
  std::istringstream page(readFile(TROUBLESHOOTING_PAGE));
  for (std::string prose, quote; std::getline(page, prose, '`') && std::getline(page, quote, '`');) {
    if (matchesQuote(message, quote)) return true;
  }
  return false;
}

// The job warned, and a user can look up each warning.
inline void checkDocumented(const JobResult& result) {
  CHECK(!result.warnings.empty());
  for (const std::string& warning : result.warnings) {
    INFO("not in docs/troubleshooting.md: " << warning);
    CHECK(isDocumented(warning));
  }
}

}  // namespace nccl_ucx::test
