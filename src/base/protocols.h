#pragma once

#include <string_view>

#include "base/settings.h"

namespace nccl_ucx {

// Whether NCCL_PROTO turns that protocol off for every collective. False if NCCL would not understand it.
bool excludesProtocol(const Environment& environment, std::string_view protocol);

}  // namespace nccl_ucx
