#pragma once

#include <string>

namespace nccl_ucx {

[[gnu::format(printf, 1, 2)]] std::string formatted(const char* format, ...);

}  // namespace nccl_ucx
