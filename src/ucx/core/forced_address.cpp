#include "ucx/core/forced_address.h"

#include <ucs/sys/sock.h>

#include <cstring>

#include "base/imports.h"
#include "base/status.h"
#include "ucx/config/library.h"

namespace nccl_ucx::ucx {
namespace {

thread_local const oob::Address* forcedAddress = nullptr;

// The netmask is left alone: UCT's TCP never reads it.
ucs_status_t getForcedAddress(const char* interface, sa_family_t family, sockaddr* address,
                              sockaddr* netmask) {
  if (!forcedAddress || !address) return ucs_netif_get_addr(interface, family, address, netmask);
  sockaddr_storage storage{};
  const socklen_t length = forcedAddress->to(storage);
  std::memcpy(address, &storage, length);
  return UCS_OK;
}

bool redirectIfNeeded(const Domain& domain, const oob::Address& wanted) {
  const Device& device = domain.device();
  if (device.rdma) return false;
  sockaddr_storage storage{};
  auto* own = reinterpret_cast<sockaddr*>(&storage);
  if (ucs_netif_get_addr(device.name.c_str(), wanted.family, own, nullptr) == UCS_OK &&
      oob::Address::from(*own) == wanted) {
    return false;
  }
  if (redirectImport(domain.component(), "ucs_netif_get_addr",
                     reinterpret_cast<const void*>(getForcedAddress)))
    return true;
  throw Error(Status::System, "UCX " + libraryDescription() + " cannot be made to use the address " +
                                  wanted.text() + " of " + device.name +
                                  "; set NCCL_SOCKET_IFNAME to an interface whose first address is routable");
}

}  // namespace

ForcedAddress::ForcedAddress(const Domain& domain, const oob::Address& address)
    : during_(forcedAddress, redirectIfNeeded(domain, address) ? &address : nullptr) {}

}  // namespace nccl_ucx::ucx
