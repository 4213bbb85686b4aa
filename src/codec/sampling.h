// The encoder's choices, each made from a small sample. They decide the ratio and the speed, and are checked
// wherever a wrong one could lose a byte.
#pragma once

#include "base/bytes.h"
#include "codec/kernels.h"

namespace nccl_ucx::codec {

// These two need at least a group.
Lines guessLines(Bytes piece);
Header guessPlanes(const Kernels& kernels, Bytes data);

Tier guessTier(Bytes stream);

}  // namespace nccl_ucx::codec
