#include "ucx/config/variables.h"

#include <fnmatch.h>

#include <algorithm>

#include "base/text.h"

namespace nccl_ucx::ucx {
namespace {

constexpr std::string_view kSharedPrefix = "UCX_";
constexpr std::string_view kPluginPrefix = "NCCL_UCX_";

struct Group {
  std::string_view name;
  std::string_view members;
};

// A transport's settings inherit from those of its families.
constexpr Group kKeyFamilies[] = {
    {"IB_", "RC_VERBS_ RC_MLX5_ DC_MLX5_ UD_VERBS_ UD_MLX5_ RC_ DC_ UD_"},
    {"RC_", "RC_VERBS_ RC_MLX5_ DC_MLX5_"},
    {"UD_", "UD_VERBS_ UD_MLX5_"},
    {"DC_", "DC_MLX5_"},
};

// The IB_ keys that belong to the memory domain rather than to an interface, up to UCX 1.16.
constexpr std::string_view kIbDomainKeys =
    "REG_* RCACHE_* MEM_REG_* FORK_INIT ASYNC_EVENTS ETH_PAUSE_ON ODP_* DEVICE_SPECS PREFER_NEAREST_DEVICE "
    "INDIRECT_ATOMIC GID_INDEX SUBNET_PREFIX GPU_DIRECT_RDMA PCI_* MLX5_DEVX* MAX_IDLE_RKEY_COUNT";

// The aliases of UCX_TLS, as far as they name transports for data on a network.
constexpr Group kTransportAliases[] = {
    {"ib", "rc_mlx5 rc_verbs dc_mlx5 ud_mlx5 ud_verbs"},
    {"rc", "rc_mlx5 rc_verbs"},
    {"rc_x", "rc_mlx5"},
    {"rc_v", "rc_verbs"},
    {"dc", "dc_mlx5"},
    {"dc_x", "dc_mlx5"},
    {"ud", "ud_mlx5 ud_verbs"},
    {"ud_x", "ud_mlx5"},
    {"ud_v", "ud_verbs"},
};

bool matches(std::string_view pattern, std::string_view name) {
  return fnmatch(std::string(pattern).c_str(), std::string(name).c_str(), 0) == 0;
}

bool matchesOneOf(std::string_view patterns, std::string_view name) {
  return std::ranges::any_of(split(patterns, ' '), [&](auto pattern) { return matches(pattern, name); });
}

bool namesDevice(std::string_view entry, std::string_view device) {
  return matches(entry, device) || entry == device.substr(0, device.find(':'));
}

bool namesTransport(std::string_view entry, std::string_view transport) {
  if (entry.starts_with('\\')) return entry.substr(1) == transport;
  for (const Group& alias : kTransportAliases) {
    if (entry == alias.name) return matchesOneOf(alias.members, transport);
  }
  return matches(entry, transport);
}

}  // namespace

std::vector<UserVariable> userVariables(const Environment& environment) {
  std::vector<UserVariable> variables;
  for (const std::string_view prefix : {kSharedPrefix, kPluginPrefix}) {
    for (const auto& [name, value] : environment) {
      if (!name.starts_with(prefix) || cleaned(value).empty()) continue;
      variables.push_back(
          {name, name.substr(prefix.size()), std::string(cleaned(value)), prefix == kPluginPrefix});
    }
  }
  return variables;
}

std::optional<UserVariable> userVariable(const Environment& environment, std::string_view key) {
  std::optional<UserVariable> found;
  for (const UserVariable& variable : userVariables(environment)) {
    if (variable.key == key) found = variable;
  }
  return found;
}

bool refines(std::string_view key, std::string_view general) {
  for (const Group& family : kKeyFamilies) {
    if (!general.starts_with(family.name)) continue;
    for (const std::string_view member : split(family.members, ' ')) {
      if (key.starts_with(member) && key.substr(member.size()) == general.substr(family.name.size()))
        return true;
    }
  }
  return key == general;
}

bool isTcpKey(std::string_view key) {
  return key.starts_with("TCP_");
}

bool isRdmaKey(std::string_view key) {
  return std::ranges::any_of(kKeyFamilies, [&](const Group& family) { return key.starts_with(family.name); });
}

// Before 1.17 a component's own fields answer only to their bare names, and inherited ones only to their
// family's prefix. A bare name fits any component, so callers pass only the keys of the device's kind.
std::string spelledFor(unsigned minorVersion, std::string_view key) {
  if (minorVersion >= 17) return std::string(key);
  if (isTcpKey(key)) return std::string(key.substr(std::string_view("TCP_").size()));
  constexpr size_t kFamily = 3;  // "IB_"
  if (!isRdmaKey(key)) return std::string(key);
  std::string_view field = key.substr(kFamily);
  if (key.starts_with("IB_")) return std::string(matchesOneOf(kIbDomainKeys, field) ? field : key);
  for (const std::string_view provider : {"VERBS_", "MLX5_"}) {
    if (field.starts_with(provider)) field.remove_prefix(provider.size());
  }
  return std::string(key.substr(0, kFamily)).append(field);
}

AllowList::AllowList(const Environment& environment, std::string_view key) {
  const std::optional<UserVariable> variable = userVariable(environment, key);
  if (!variable) return;
  source_ = *variable;
  excludes_ = source_.value.starts_with('^');
  for (const std::string_view entry : split(std::string_view(source_.value).substr(excludes_ ? 1 : 0), ',')) {
    names_.emplace_back(equalIgnoringCase(cleaned(entry), "all") ? "*" : cleaned(entry));
  }
}

bool AllowList::allowsTransport(std::string_view transport) const {
  return excludes_ != std::ranges::any_of(
                          names_, [&](const auto& name) { return namesTransport(lowered(name), transport); });
}

bool AllowList::allowsDevice(std::string_view device) const {
  return excludes_ !=
         std::ranges::any_of(names_, [&](const auto& name) { return namesDevice(name, device); });
}

std::vector<std::string> AllowList::entriesWithout(const std::vector<std::string>& devices) const {
  std::vector<std::string> entries;
  for (const std::string& name : names_) {
    const auto isNamed = [&](const std::string& device) { return namesDevice(name, device); };
    if (!excludes_ && !name.empty() && std::ranges::none_of(devices, isNamed)) entries.push_back(name);
  }
  return entries;
}

}  // namespace nccl_ucx::ucx
