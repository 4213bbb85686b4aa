#include "base/protocols.h"

#include <algorithm>
#include <array>
#include <optional>

#include "base/text.h"

namespace nccl_ucx {
namespace {

constexpr std::array kCollectives{"Broadcast", "Reduce", "AllGather", "ReduceScatter", "AllReduce"};

// For "LL,Simple" or "^LL128".
std::optional<bool> listExcludesLl128(std::string_view list) {
  const bool negated = list.starts_with('^');
  bool named = false;
  for (const std::string_view protocol : split(list.substr(negated ? 1 : 0), ',')) {
    if (equalIgnoringCase(protocol, "LL128")) {
      named = true;
    } else if (!equalIgnoringCase(protocol, "LL") && !equalIgnoringCase(protocol, "Simple")) {
      return {};
    }
  }
  return named == negated;
}

}  // namespace

// The grammar is "LIST;COLLECTIVE:LIST;...", where the first list is optional and a later entry wins.
bool excludesLl128(std::string_view protocols) {
  std::array<bool, kCollectives.size()> excluded{};
  for (const std::string_view entry : split(protocols, ';')) {
    const std::vector<std::string_view> parts = split(entry, ':');
    if (parts.empty() || parts.size() > 2) return false;
    const std::optional<bool> excludes = listExcludesLl128(parts.back());
    if (!excludes) return false;
    if (parts.size() == 1) {
      if (entry.data() != protocols.data()) return false;
      excluded.fill(*excludes);
      continue;
    }
    const auto* collective =
        std::ranges::find_if(kCollectives, [&](auto name) { return equalIgnoringCase(name, parts[0]); });
    if (collective == kCollectives.end()) return false;
    excluded[collective - kCollectives.begin()] = *excludes;
  }
  return std::ranges::count(excluded, false) == 0;
}

}  // namespace nccl_ucx
