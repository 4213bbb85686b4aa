#pragma once

#include <string>
#include <string_view>

// What NCCL is told that RDMA ports are called. NCCL takes devices of one name for one device.
namespace nccl_ucx {

inline constexpr std::string_view kDataDirectSuffix = "_dma";  // as in NCCL's own transport
inline constexpr std::string_view kOwnNameSuffix = "_ucx";     // sets a device apart from NCCL's own

// The plain name of ADAPTER:PORT. NCCL_NET_FORCE_MERGE cannot match a name with a colon, and topology files
// name the adapter.
inline std::string nameForNccl(std::string_view port) {
  const size_t colon = port.rfind(':');
  std::string name(port.substr(0, colon));
  if (colon != std::string_view::npos && !port.ends_with(":1"))
    name.append("_p").append(port.substr(colon + 1));
  return name;
}

// Whether NCCL's name for a device is one of those that a port, such as "mlx5_0:1" or "mlx5_0", may have.
inline bool isNameOfPort(std::string_view name, std::string_view port) {
  const std::string plain = nameForNccl(port);
  if (!name.starts_with(plain)) return false;
  const std::string_view suffix = name.substr(plain.size());
  return suffix.empty() || suffix == kDataDirectSuffix || suffix == kOwnNameSuffix;
}

}  // namespace nccl_ucx
