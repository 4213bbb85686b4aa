#include "ucx/device/gid_choice.h"

#include <algorithm>
#include <tuple>

#include "base/log.h"
#include "base/text.h"

namespace nccl_ucx::ucx {
namespace {

constexpr GidRange kIpv4Gids{{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff}, 96};
constexpr GidRange kLinkLocalGids{{0xfe, 0x80}, 64};

bool isWithin(const Gid& gid, const GidRange& range) {
  for (unsigned bit = 0; bit < range.length; ++bit) {
    if ((gid.address[bit / 8] ^ range.prefix[bit / 8]) & (0x80 >> (bit % 8))) return false;
  }
  return true;
}

std::string describeGids(const std::vector<Gid>& gids) {
  std::vector<std::string> texts;
  texts.reserve(gids.size());
  for (const Gid& gid : gids) texts.push_back(gid.text());
  return gids.empty() ? "none" : joined(texts, ", ");
}

}  // namespace

int chooseGid(const Sysfs& sysfs, const RdmaPort& port, const Settings& settings) {
  if (settings.ibGidIndex >= 0) return settings.ibGidIndex;
  const bool asksForAddress = settings.ibAddressFamily != SocketFamily::Any || settings.ibAddressRange;
  if (!asksForAddress && settings.ibRoceVersion < 0) return -1;

  const auto hasAddress = [&](const Gid& gid) {
    return isWithin(gid, kIpv4Gids) != (settings.ibAddressFamily == SocketFamily::Ipv6) &&
           isWithin(gid, settings.ibAddressRange.value_or(GidRange()));
  };
  const auto hasVersion = [&](const Gid& gid) {
    return gid.version == (settings.ibRoceVersion < 0 ? 2 : settings.ibRoceVersion);
  };
  const std::vector<Gid> gids = sysfs.gids(port);
  // Among equals, the first.
  const auto best = std::ranges::max_element(gids, {}, [&](const Gid& gid) {
    return std::tuple(hasAddress(gid), !isWithin(gid, kLinkLocalGids), hasVersion(gid));
  });
  const bool found = best != gids.end() && (!asksForAddress || hasAddress(*best));
  if (!found || (settings.ibRoceVersion >= 0 && !hasVersion(*best))) {
    log::warn(
        "no GID of %s fits NCCL_IB_ADDR_FAMILY, NCCL_IB_ADDR_RANGE and NCCL_IB_ROCE_VERSION_NUM, so %s; its "
        "GIDs are: %.500s",
        port.name().c_str(), found ? formatted("it uses GID %d", best->index).c_str() : "UCX chooses one",
        describeGids(gids).c_str());
  }
  return found ? best->index : -1;
}

}  // namespace nccl_ucx::ucx
