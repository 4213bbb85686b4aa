#pragma once

#include <string>

#include "oob/address.h"

namespace nccl_ucx::oob {

// The interface that the kernel's routes give to packets from `source` to `ip`; for an address of this host,
// the one that has it. Empty if there is no route, or several.
std::string interfaceTowards(const Address& source, const std::string& ip);

// Whether a rule of the kernel's picks routes by source address. True also if the kernel will not say.
bool routesBySource();

}  // namespace nccl_ucx::oob
