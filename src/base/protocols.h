#pragma once

#include <string_view>

namespace nccl_ucx {

// Whether this value of NCCL_PROTO turns LL128 off for every collective. False if NCCL would not understand
// it.
bool excludesLl128(std::string_view protocols);

}  // namespace nccl_ucx
