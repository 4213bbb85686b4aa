#include "base/protocols.h"

#include <algorithm>
#include <array>
#include <optional>

#include "base/text.h"

namespace nccl_ucx {
namespace {

constexpr std::array kCollectives{"Broadcast", "Reduce", "AllGather", "ReduceScatter", "AllReduce"};
constexpr std::array kProtocols{"LL", "LL128", "Simple"};

// For "LL,Simple" or "^LL128".
std::optional<bool> listExcludes(std::string_view list, std::string_view unwanted) {
  const bool negated = list.starts_with('^');
  bool named = false;
  for (const std::string_view protocol : split(list.substr(negated ? 1 : 0), ',')) {
    if (std::ranges::none_of(kProtocols, [&](auto name) { return equalIgnoringCase(name, protocol); }))
      return {};
    named |= equalIgnoringCase(protocol, unwanted);
  }
  return named == negated;
}

}  // namespace

// The grammar is "LIST;COLLECTIVE:LIST;...", where the first list is optional and a later entry wins.
bool excludesProtocol(const Environment& environment, std::string_view protocol) {
  // Not cleaned: what counts is how NCCL reads it.
  const auto variable = environment.find("NCCL_PROTO");
  if (variable == environment.end()) return false;
  const std::string_view protocols = variable->second;
  std::array<bool, kCollectives.size()> excluded{};
  for (const std::string_view entry : split(protocols, ';')) {
    const std::vector<std::string_view> parts = split(entry, ':');
    if (parts.empty() || parts.size() > 2) return false;
    const std::optional<bool> excludes = listExcludes(parts.back(), protocol);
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
