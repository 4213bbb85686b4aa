#pragma once

#include "oob/address.h"

namespace nccl_ucx::oob {

// Has the kernel look for the link-layer address of the next hop, on the interface that has `source`. True if
// it is still looking; false if it has the address, or will not say. A new search is given `milliseconds`.
bool isResolvingNextHop(const Address& source, const Address& destination, int milliseconds);

}  // namespace nccl_ucx::oob
