#pragma once

#include <new>
#include <type_traits>

#include "base/log.h"
#include "base/status.h"
#include "nccl/net.h"

namespace nccl_ucx::net {

// Logs the exception being handled, and translates it.
[[gnu::cold, gnu::noinline]] inline ncclResult_t reportException() noexcept {
  try {
    throw;
  } catch (const Error& error) {
    log::warn("%s", error.what());
    return static_cast<ncclResult_t>(error.status());
  } catch (const std::bad_alloc&) {
    log::warn("out of memory");
    return ncclSystemError;
  } catch (const std::system_error& error) {
    log::warn("out of a system resource: %s", error.what());
    return ncclSystemError;
  } catch (const std::exception& error) {
    log::warn("internal error: %s", error.what());
    return ncclInternalError;
  }
}

// Runs an entry point, which returns a Status or nothing, and lets no exception out to NCCL.
template <class Body>
ncclResult_t guard(Body body) noexcept {
  try {
    if constexpr (std::is_void_v<decltype(body())>) {
      body();
      return ncclSuccess;
    } else {
      return static_cast<ncclResult_t>(body());
    }
  } catch (const std::exception&) {
    return reportException();
  }
}

[[noreturn, gnu::cold, gnu::noinline]] inline void rejectArgument(const char* complaint) {
  throw Error(Status::InvalidArgument, complaint);
}

inline void require(bool holds, const char* complaint) {
  if (!holds) rejectArgument(complaint);
}

}  // namespace nccl_ucx::net
