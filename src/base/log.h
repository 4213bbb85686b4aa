#pragma once

// Messages go to the host's logger behind "NET/UCX: ". Writing one does not allocate.
namespace nccl_ucx::log {

using Sink = void (*)(int level, unsigned long flags, const char* file, int line, const char* format, ...);

// Also learns how that host numbers its levels.
void setSink(Sink sink);

[[gnu::format(printf, 1, 2)]] void warn(const char* format, ...) noexcept;
// Shown with NCCL_DEBUG=INFO.
[[gnu::format(printf, 1, 2)]] void info(const char* format, ...) noexcept;
// Shown only if NCCL_DEBUG_SUBSYS also holds NET.
[[gnu::format(printf, 1, 2)]] void detail(const char* format, ...) noexcept;

}  // namespace nccl_ucx::log
