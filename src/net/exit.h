#pragma once

#include <functional>
#include <shared_mutex>

// UCX's destructors run right after ours, and other libraries' may call us later still. So whatever enters
// UCX outside a worker's lock does so under this one.
namespace nccl_ucx::net {

using ExitLock = std::shared_lock<std::shared_timed_mutex>;

// False if the process is exiting. Our threads have then halted, and the caller must leave UCX alone.
ExitLock postponeExit();
// Waits briefly for those who postpone it, and then calls `halt`.
void beginExit(const std::function<void()>& halt);

}  // namespace nccl_ucx::net
