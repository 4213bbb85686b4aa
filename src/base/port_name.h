#pragma once

#include <string>
#include <string_view>

namespace nccl_ucx {

// What NCCL is told that the RDMA port ADAPTER:PORT is called. NCCL_NET_FORCE_MERGE cannot match a name with
// a colon, and topology files name the adapter; but NCCL takes devices of one name for one device.
inline std::string nameForNccl(std::string_view port) {
  const size_t colon = port.rfind(':');
  std::string name(port.substr(0, colon));
  if (colon != std::string_view::npos && !port.ends_with(":1"))
    name.append("_p").append(port.substr(colon + 1));
  return name;
}

}  // namespace nccl_ucx
