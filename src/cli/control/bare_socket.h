#pragma once

#include "nccl/net.h"

namespace nccl_ucx::cli {

// What plain TCP does with no protocol at all: a socket for each connection, and one `send` or `recv`
// straight on the caller's buffer for each `test`. Sizes are not sent, so a receive must be exactly as long
// as its message. Its devices are the IP interfaces.
const ncclNet_v6_t& bareSocketTable();

}  // namespace nccl_ucx::cli
