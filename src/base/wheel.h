#pragma once

#include <string_view>

// The names that packaging/wheel/bundle.py gives to the wheel's own UCX. It renames the plugin's imports to
// match, but not a name that the plugin holds as text.
namespace nccl_ucx::wheel {

inline constexpr std::string_view kSymbolPrefix = "nccl_ucx_";
inline constexpr std::string_view kLibrarySuffix = ".nccl-ucx.so";

}  // namespace nccl_ucx::wheel
